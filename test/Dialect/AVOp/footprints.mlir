// Each kernel is proved in one operation, and just misses in the next.

// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics

avop.buffer @x variable bytes 64 : tensor<16xf32>
func.func @k(%i: index, %x: memref<16xf32>) {
  // expected-error @below {{footprint: vector.load may read within bytes [20, 36) of @x, which is not all in its box}}
  %v = vector.load %x[%i] : memref<16xf32>, vector<4xf32>
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [4] core 0 [#avop.box<read @x at 16 sizes [16] strides [1]>]
  // expected-note @below {{in operation 1 (@k), which declares #avop.box<read @x at 16 sizes [16] strides [1]>}}
  avop.run @k [5] core 0 [#avop.box<read @x at 16 sizes [16] strides [1]>]
}

// -----

// A store that never runs needs no permission.
avop.buffer @y result bytes 8 : tensor<8xi1>
func.func @k(%n: index, %y: memref<8xi8>) {
  %zero = arith.constant 0 : i8
  affine.for %i = 0 to %n {
    // expected-error @below {{may write within bytes [0, 1) of @y, whose box is only for reading}}
    affine.store %zero, %y[0] : memref<8xi8>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [8] core 0 [#avop.box<write @y at 0 sizes [8] strides [1]>]
  avop.run @k [0] core 0 [#avop.box<read @y at 0 sizes [8] strides [1]>]
  // expected-note @below {{in operation 2}}
  avop.run @k [1] core 0 [#avop.box<read @y at 0 sizes [8] strides [1]>]
}

// -----

// Columns, and a mask that keeps a long vector to its row.
avop.buffer @x variable bytes 96 : tensor<8x3xf32>
func.func @k(%width: index, %x: memref<24xf32>) {
  %zero = arith.constant dense<0.0> : vector<4xf32>
  affine.for %row = 0 to 8 {
    affine.for %j = 0 to 12 step 4 {
      %left = affine.apply affine_map<(j)[n] -> (n - j)>(%j)[%width]
      %mask = vector.create_mask %left : vector<4xi1>
      %at = affine.apply affine_map<(i, j) -> (3 * i + j)>(%row, %j)
      // expected-error @below {{vector.maskedload may read}}
      %v = vector.maskedload %x[%at], %mask, %zero : memref<24xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
    }
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [2] core 0 [#avop.box<read @x at 0 sizes [8, 8] strides [12, 1]>]
  // expected-note @below {{in operation 1}}
  avop.run @k [2] core 0 [#avop.box<read @x at 0 sizes [8, 7] strides [12, 1]>]
}

// -----

// Indices from memory are bounded by a mask, a branch, a selection or a table.
avop.buffer @p parameter label "p" bytes 32 : tensor<4xi64>
avop.buffer @x variable bytes 80 : tensor<10x2xf32>
memref.global "private" constant @table : memref<3xi32> = dense<[4, 0, 19]>
func.func @k(%n: index, %p: memref<4xi64>, %x: memref<20xf32>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c10 = arith.constant 10 : index
  %limit = arith.constant dense<20> : vector<4xi64>
  %zero = arith.constant dense<0.0> : vector<4xf32>
  %lanes = vector.load %p[%c0] : memref<4xi64>, vector<4xi64>
  %mask = arith.cmpi ult, %lanes, %limit : vector<4xi64>
  %v = vector.gather %x[%c0][%lanes], %mask, %zero : memref<20xf32>, vector<4xi64>, vector<4xi1>, vector<4xf32> into vector<4xf32>

  %table = memref.get_global @table : memref<3xi32>
  %entry = memref.load %table[%c2] : memref<3xi32>
  %j = arith.index_cast %entry : i32 to index
  %w = memref.load %x[%j] : memref<20xf32>

  %raw = memref.load %p[%c0] : memref<4xi64>
  %i = arith.index_cast %raw : i64 to index
  %row = arith.muli %i, %c2 : index
  %inside = arith.cmpi ult, %i, %c10 : index
  scf.if %inside {
    %pair = vector.load %x[%row] : memref<20xf32>, vector<2xf32>
  }
  %small = arith.cmpi ult, %i, %n : index
  %safe = arith.select %small, %i, %c0 : index
  // expected-error @below {{may read within bytes [0, 84) of @x}}
  %y = memref.load %x[%safe] : memref<20xf32>
  return
}
#p = #avop.box<read @p at 0 sizes [32] strides [1]>
avop.stream @s cores 1 depth 1 {
  avop.run @k [20] core 0 [#p, #avop.box<read @x at 0 sizes [80] strides [1]>]
  // expected-note @below {{in operation 1}}
  avop.run @k [21] core 0 [#p, #avop.box<read @x at 0 sizes [80] strides [1]>]
}

// -----

// A signed test lets negative indices through.
avop.buffer @p parameter label "p" bytes 32 : tensor<4xi64>
func.func @k(%p: memref<4xi64>) {
  %c4 = arith.constant 4 : index
  %raw = affine.load %p[0] : memref<4xi64>
  %i = arith.index_cast %raw : i64 to index
  %below = arith.cmpi slt, %i, %c4 : index
  scf.if %below {
    // expected-error @below {{may read at an unbounded index of @p}}
    %y = memref.load %p[%i] : memref<4xi64>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  // expected-note @below {{in operation 0}}
  avop.run @k [] core 0 [#avop.box<read @p at 0 sizes [32] strides [1]>]
}

// -----

// Rounding up keeps the least integer negative.
avop.buffer @p parameter label "p" bytes 128 : tensor<128xi1>
func.func @k(%p: memref<128xi8>) {
  %c2 = arith.constant 2 : i8
  %c63 = arith.constant 63 : index
  %x = affine.load %p[0] : memref<128xi8>
  %half = arith.ceildivsi %x, %c2 : i8
  %i = arith.index_cast %half : i8 to index
  %at = arith.addi %i, %c63 : index
  // expected-error @below {{may read within bytes [-1, 128) of @p}}
  %y = memref.load %p[%at] : memref<128xi8>
  return
}
avop.stream @s cores 1 depth 1 {
  // expected-note @below {{in operation 0}}
  avop.run @k [] core 0 [#avop.box<read @p at 0 sizes [128] strides [1]>]
}

// -----

// A triangle in whole vectors and a remainder, with a stride that is an index.
avop.buffer @x variable bytes 400 : tensor<10x10xf32>
func.func @k(%row: index, %stride: index, %x: memref<100xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c10 = arith.constant 10 : index
  %base = arith.muli %row, %stride : index
  scf.for %i = %c0 to %c10 step %c1 {
    %count = arith.subi %c10, %i : index
    %rest = arith.remui %count, %c4 : index
    %end = arith.subi %c10, %rest : index
    scf.for %j = %i to %end step %c4 {
      %at = arith.addi %base, %j : index
      // expected-error @below {{may read within bytes [120, 160) of @x}}
      %v = vector.load %x[%at] : memref<100xf32>, vector<4xf32>
    }
    scf.for %j = %end to %c10 step %c1 {
      %at = arith.addi %base, %j : index
      %v = memref.load %x[%at] : memref<100xf32>
    }
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [2, 10] core 0 [#avop.box<read @x at 80 sizes [40] strides [1]>]
  avop.run @k [1, 20] core 0 [#avop.box<read @x at 80 sizes [40] strides [1]>]
  // expected-note @below {{in operation 2}}
  avop.run @k [3, 10] core 0 [#avop.box<read @x at 120 sizes [39] strides [1]>]
}

// -----

// Views, calls, and a loop with a test of its own.
avop.buffer @l local bytes 128 at 0
func.func @clear(%n: index, %m: memref<4x2xf64, strided<[4, 1]>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  scf.while (%i = %c0) : (index) -> index {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    // expected-error @below {{may write within bytes [40, 112) of @l}}
    memref.store %zero, %m[%i, %c1] : memref<4x2xf64, strided<[4, 1]>>
    %next = arith.addi %i, %c1 : index
    scf.yield %next : index
  }
  return
}
func.func @k(%n: index, %l: memref<128xi8>) {
  %c32 = arith.constant 32 : index
  %view = memref.view %l[%c32][] : memref<128xi8> to memref<12xf64>
  %m = memref.reinterpret_cast %view to offset: [0], sizes: [4, 2], strides: [4, 1] : memref<12xf64> to memref<4x2xf64, strided<[4, 1]>>
  func.call @clear(%n, %m) : (index, memref<4x2xf64, strided<[4, 1]>>) -> ()
  return
}
#column = #avop.box<write @l at 40 sizes [2, 8] strides [32, 1]>
avop.stream @s cores 1 depth 1 {
  avop.run @k [2] core 0 [#column]
  // expected-note @below {{in operation 1}}
  avop.run @k [3] core 0 [#column]
}

// -----

func.func @k(%i: index) {
  %slot = memref.alloca() : memref<4xf64>
  // expected-error @below {{may read within bytes [32, 40) of 'memref<4xf64>'}}
  %x = memref.load %slot[%i] : memref<4xf64>
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [3] core 0 []
  // expected-note @below {{in operation 1}}
  avop.run @k [4] core 0 []
}

// -----

memref.global "private" @count : memref<i64> = dense<0>
func.func @k() {
  %count = memref.get_global @count : memref<i64>
  %n = memref.load %count[] : memref<i64>
  // expected-error @below {{of a global, which all cores share}}
  memref.store %n, %count[] : memref<i64>
  return
}
avop.stream @s cores 1 depth 1 {
  // expected-note @below {{in operation 0}}
  avop.run @k [] core 0 []
}

// -----

avop.buffer @l local bytes 8 at 0
func.func private @elsewhere(memref<8xi8>)
func.func @k(%l: memref<8xi8>) {
  // expected-error @below {{cannot tell what memory func.call touches: it takes more than numbers}}
  func.call @elsewhere(%l) : (memref<8xi8>) -> ()
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @l at 0 sizes [8] strides [1]>]
}

// -----

func.func @k() {
  // expected-error @below {{cannot tell what memory memref.alloc touches: it has unknown effects}}
  %heap = memref.alloc() : memref<8xi8>
  return
}
avop.stream @s cores 1 depth 1 { avop.run @k [] core 0 [] }

// -----

func.func @k() {
  // expected-error @below {{calls recurse}}
  func.call @k() : () -> ()
  return
}
avop.stream @s cores 1 depth 1 { avop.run @k [] core 0 [] }

// -----

func.func @k() {
  // expected-error @below {{at most 1048576 bytes of stack; use a local buffer}}
  %slot = memref.alloca() : memref<1000000xf64>
  return
}
avop.stream @s cores 1 depth 1 { avop.run @k [] core 0 [] }
