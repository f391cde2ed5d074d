// The rules that hold on one core; hazards.mlir has the rest.

// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics

// expected-error @below {{expected one avop.stream without `prepares`, but found 0}}
module {}

// -----

// expected-error @below {{has no cores; run --avop-schedule first}}
avop.stream @s {}

// -----

// expected-error @below {{has no offset; run --avop-map-memory first}}
avop.buffer @t temporary bytes 8
avop.stream @evaluate cores 1 depth 1 {}

// -----

avop.buffer @p parameter label "p" bytes 8 : tensor<f64>
// expected-error @below {{needs a label of its own}}
avop.buffer @q parameter label "p" bytes 8 : tensor<f64>
avop.stream @evaluate cores 1 depth 1 {}

// -----

avop.buffer @t temporary bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @t at 1 sizes [2, 2] strides [5, 1]>]
  // expected-error @below {{a box ends at byte 9 of @t, which has 8}}
  avop.run @k [] core 0 [#avop.box<write @t at 2 sizes [2, 2] strides [5, 1]>]
}

// -----

avop.buffer @x variable bytes 8 : tensor<f64>
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{cannot write to the variable @x}}
  avop.run @k [] core 0 [#avop.box<write @x at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @p parameter label "p" bytes 8 : tensor<f64>
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{cannot write to the parameter @p}}
  avop.run @k [] core 0 [#avop.box<write @p at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @x variable bytes 8 : tensor<f64>
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{but is given 1 indices and 0 boxes}}
  avop.run @k [3] core 0 []
}

// -----

avop.buffer @x variable bytes 8 : tensor<f64>
func.func @k(%a: memref<2xf64>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{takes @x as 'memref<2xf64>', but it has only 8 bytes}}
  avop.run @k [] core 0 [#avop.box<read @x at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @x variable bytes 8 : tensor<f64>
func.func @k(%a: memref<?xf64>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{expected a flat static memref}}
  avop.run @k [] core 0 [#avop.box<read @x at 0 sizes [8] strides [1]>]
}

// -----

func.func private @k()
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{must be a func.func with a body}}
  avop.run @k [] core 0 []
}

// -----

// One read may take in several writes.
avop.buffer @t temporary bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [2] strides [1]>]
  avop.run @k [] core 0 [#avop.box<write @t at 2 sizes [2] strides [1]>]
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [4] strides [1]>]
  // expected-error @below {{nothing has written the bytes [4, 8) of @t}}
  avop.run @k [] core 0 [#avop.box<read @t at 4 sizes [4] strides [1]>]
}

// -----

// Columns add up to rows, but not with a gap, however many rows there are.
avop.buffer @t temporary bytes 1099511627776 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [137438953472, 5] strides [8, 1]>]
  avop.run @k [] core 0 [#avop.box<write @t at 5 sizes [1000, 3] strides [8, 1]>]
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [8005] strides [1]>]
  // expected-error @below {{nothing has written the bytes [8005, 8006) of @t}}
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [8006] strides [1]>]
}

// -----

// A temporary does not outlast its stream.
avop.buffer @t temporary bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s prepares [] cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
}
avop.stream @evaluate cores 1 depth 1 {
  // expected-error @below {{nothing has written the bytes [0, 8) of @t}}
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [8] strides [1]>]
}

// -----

// Nor a local buffer its operation.
avop.buffer @l local bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @l at 0 sizes [8] strides [1]>]
  // expected-error @below {{nothing has written the bytes [0, 8) of @l}}
  avop.run @k [] core 0 [#avop.box<read @l at 0 sizes [8] strides [1]>]
}

// -----

// The evaluation comes last wherever it is written.
avop.buffer @q prepared bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @evaluate cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<read @q at 0 sizes [8] strides [1]>]
}
avop.stream @s prepares [] cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @q at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @t temporary bytes 8 at 0
avop.buffer @u temporary bytes 8 at 0
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  // expected-error @below {{@u shares memory with @t, which is still in use}}
  avop.run @k [] core 0 [#avop.box<write @u at 0 sizes [8] strides [1]>]
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @l local bytes 8 at 0
avop.buffer @m local bytes 8 at 0
func.func @k(%a: memref<8xi8>, %b: memref<8xi8>) { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{@m shares memory with @l}}
  avop.run @k [] core 0 [#avop.box<write @l at 0 sizes [8] strides [1]>, #avop.box<write @m at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @q prepared bytes 8 at 0
// expected-error @below {{@r shares memory with @q}}
avop.buffer @r prepared bytes 8 at 0
avop.stream @evaluate cores 1 depth 1 {}

// -----

avop.buffer @x variable bytes 8 : tensor<f64>
func.func @k(%a: memref<8xi8>) { return }
avop.stream @s prepares [] cores 1 depth 1 {
  // expected-error @below {{a prepare stream cannot use the variable @x}}
  avop.run @k [] core 0 [#avop.box<read @x at 0 sizes [8] strides [1]>]
}
avop.stream @evaluate cores 1 depth 1 {}

// -----

// What is made from @q goes stale with @p.
avop.buffer @p parameter label "p" bytes 8 : tensor<f64>
avop.buffer @q prepared bytes 8 at 0
func.func @k(%a: memref<8xi8>, %b: memref<8xi8>) { return }
func.func @use(%a: memref<8xi8>) { return }
avop.stream @first prepares [@p] cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<read @p at 0 sizes [8] strides [1]>, #avop.box<write @q at 0 sizes [8] strides [1]>]
}
avop.stream @second prepares [] cores 1 depth 1 {
  // expected-error @below {{@q changes with a parameter that this stream does not list}}
  avop.run @use [] core 0 [#avop.box<read @q at 0 sizes [8] strides [1]>]
}
avop.stream @evaluate cores 1 depth 1 {}
