// RUN: cel-opt %s --avop-schedule="cores=2 depth=2" --split-input-file | FileCheck %s
// RUN: not cel-opt %s --avop-schedule=cores=0 --split-input-file 2>&1 | FileCheck %s --check-prefix=ZERO
// ZERO: expected 1 to 1024 cores

// Loops over the same columns stay on their cores, and need no no-ops.
// CHECK-LABEL: @columns cores 2 depth 2
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @f [] core 1
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @g [] core 0
// CHECK-NEXT: @g [] core 1
// CHECK-NEXT: @g [] core 0
// CHECK-NEXT: }
avop.buffer @t temporary bytes 256 at 0
func.func private @f()
func.func private @g()
avop.stream @columns {
  avop.run @f [] [#avop.box<write @t at 0 sizes [4, 16] strides [64, 1]>]
  avop.run @f [] [#avop.box<write @t at 16 sizes [4, 16] strides [64, 1]>]
  avop.run @f [] [#avop.box<write @t at 32 sizes [4, 16] strides [64, 1]>]
  avop.run @g [] [#avop.box<read @t at 0 sizes [4, 16] strides [64, 1]>]
  avop.run @g [] [#avop.box<read @t at 16 sizes [4, 16] strides [64, 1]>]
  avop.run @g [] [#avop.box<read @t at 32 sizes [4, 16] strides [64, 1]>]
}

// -----

// Rows after columns wait, and real work counts as one of the no-ops.
// CHECK-LABEL: @rows cores 2 depth 2
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @f [] core 1
// CHECK-NEXT: nop core 1
// CHECK-NEXT: nop core 1
// CHECK-NEXT: @g [] core 0
// CHECK-NEXT: nop core 0
// CHECK-NEXT: @g [] core 1
// CHECK-NEXT: }
avop.buffer @t temporary bytes 256 at 0
func.func private @f()
func.func private @g()
avop.stream @rows {
  avop.run @f [] [#avop.box<write @t at 0 sizes [4, 32] strides [64, 1]>]
  avop.run @f [] [#avop.box<write @t at 32 sizes [4, 32] strides [64, 1]>]
  avop.run @g [] [#avop.box<read @t at 0 sizes [128] strides [1]>]
  avop.run @g [] [#avop.box<read @t at 128 sizes [128] strides [1]>]
}

// -----

// Single runs spread out, unless they depend on one another.
// CHECK-LABEL: @singles cores 2 depth 2
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @g [] core 1
// CHECK-NEXT: @h [] core 1
// CHECK-NEXT: }
avop.buffer @t temporary bytes 256 at 0
func.func private @f()
func.func private @g()
func.func private @h()
avop.stream @singles {
  avop.run @f [] [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.run @g [] [#avop.box<write @t at 8 sizes [8] strides [1]>]
  avop.run @h [] [#avop.box<read @t at 8 sizes [8] strides [1]>]
}

// -----

// Different buffers in the same memory.
// CHECK-LABEL: @reuse cores 2 depth 2
// CHECK-NEXT: @f [] core 0
// CHECK-NEXT: @g [] core 0
// CHECK-NEXT: nop core 0
// CHECK-NEXT: @g [] core 1
// CHECK-NEXT: }
avop.buffer @t temporary bytes 256 at 0
avop.buffer @u temporary bytes 256 at 0
func.func private @f()
func.func private @g()
avop.stream @reuse {
  avop.run @f [] [#avop.box<write @t at 8 sizes [8] strides [1]>]
  avop.run @g [] [#avop.box<write @u at 0 sizes [8] strides [1]>]
  avop.run @g [] [#avop.box<write @u at 8 sizes [8] strides [1]>]
}

// -----

// CHECK-LABEL: @by_hand cores 3 depth 5
// CHECK-NEXT: @f [] core 2
func.func private @f()
avop.stream @by_hand cores 3 depth 5 {
  avop.run @f [] core 2 []
}
