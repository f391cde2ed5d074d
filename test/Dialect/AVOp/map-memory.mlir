// RUN: cel-opt %s --avop-map-memory --split-input-file | FileCheck %s

// A chain needs two places, and a later stream uses them again.
// CHECK: @a temporary bytes 100 at 0
// CHECK: @b temporary bytes 100 at 128
// CHECK: @c temporary bytes 100 at 0
// CHECK: @d temporary bytes 100 at 0
avop.buffer @a temporary bytes 100
avop.buffer @b temporary bytes 100
avop.buffer @c temporary bytes 100
avop.buffer @d temporary bytes 100
func.func private @k()
avop.stream @prepare prepares [] {
  avop.run @k [] [#avop.box<write @a at 0 sizes [8] strides [1]>]
  avop.run @k [] [#avop.box<read @a at 0 sizes [8] strides [1]>, #avop.box<write @b at 0 sizes [8] strides [1]>]
  avop.run @k [] [#avop.box<read @b at 0 sizes [8] strides [1]>, #avop.box<write @c at 0 sizes [8] strides [1]>]
}
avop.stream @s {
  avop.run @k [] [#avop.box<write @d at 0 sizes [8] strides [1]>]
}

// -----

// Large buffers start in different cache sets, and sparse ones on a page.
// CHECK: @sparse prepared bytes 100000 at 135168 sparse
// CHECK: @first prepared bytes 65536 at 0
// CHECK: @second prepared bytes 65536 at 66624
avop.buffer @sparse prepared bytes 100000 sparse
avop.buffer @first prepared bytes 65536
avop.buffer @second prepared bytes 65536

// -----

// Local buffers overlay, unless one operation has both.
// CHECK: @l local bytes 64 at 0
// CHECK: @m local bytes 64 at 0
// CHECK: @n local bytes 64 at 64
avop.buffer @l local bytes 64
avop.buffer @m local bytes 64
avop.buffer @n local bytes 64
func.func private @k()
avop.stream @s {
  avop.run @k [] [#avop.box<write @l at 0 sizes [8] strides [1]>]
  avop.run @k [] [#avop.box<write @m at 0 sizes [8] strides [1]>, #avop.box<write @n at 0 sizes [8] strides [1]>]
  avop.run @k [] [#avop.box<write @l at 0 sizes [8] strides [1]>]
}

// -----

// CHECK: @free temporary bytes 8 at 192
// CHECK: @fixed temporary bytes 8 at 128
// CHECK: @x variable bytes 8 : tensor<f64>
avop.buffer @free temporary bytes 8
avop.buffer @fixed temporary bytes 8 at 128
avop.buffer @x variable bytes 8 : tensor<f64>
