// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics

// Each thread writes an element of its own, and all read the same one.
avop.buffer @x variable bytes 4 : tensor<f32>
avop.buffer @y result bytes 96 : tensor<4x6xf32>
func.func @k(%x: memref<1xf32>, %y: memref<24xf32>) attributes {avop.blocks = 2, avop.threads = 32} {
  avop.forall grid [4, 6] {
  ^bb0(%i: index, %j: index):
    %six = arith.constant 6 : index
    %row = arith.muli %i, %six : index
    %at = arith.addi %row, %j : index
    %v = affine.load %x[0] : memref<1xf32>
    memref.store %v, %y[%at] : memref<24xf32>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<read @x at 0 sizes [4] strides [1]>, #avop.box<write @y at 0 sizes [96] strides [1]>]
}

// -----

// The rows overlap by one element.
avop.buffer @y result bytes 96 : tensor<4x6xf32>
func.func @k(%y: memref<24xf32>) attributes {avop.blocks = 2, avop.threads = 32} {
  %v = arith.constant 1.0 : f32
  avop.forall grid [4, 6] {
  ^bb0(%i: index, %j: index):
    %five = arith.constant 5 : index
    %row = arith.muli %i, %five : index
    %at = arith.addi %row, %j : index
    // expected-error @below {{race: memref.store writes @y where another thread may read or write}}
    memref.store %v, %y[%at] : memref<24xf32>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @y at 0 sizes [96] strides [1]>]
}

// -----

// A neighbour's element is read with no barrier.
avop.buffer @y result bytes 36 : tensor<9xf32>
func.func @k(%y: memref<9xf32>) attributes {avop.blocks = 1, avop.threads = 32} {
  %one = arith.constant 1 : index
  avop.forall grid [8] {
  ^bb0(%i: index):
    %next = arith.addi %i, %one : index
    %v = memref.load %y[%next] : memref<9xf32>
    // expected-error @below {{race: memref.store writes @y where another thread may read or write}}
    memref.store %v, %y[%i] : memref<9xf32>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @y at 0 sizes [36] strides [1]>]
}

// -----

// The threads of a block are apart, but the blocks are not.
avop.buffer @y result bytes 32 : tensor<8xf32>
func.func @k(%y: memref<8xf32>) attributes {avop.blocks = 2, avop.threads = 32} {
  %v = arith.constant 1.0 : f32
  avop.forall blocks [2] {
  ^bb0(%block: index):
    avop.forall threads [8] {
    ^bb0(%i: index):
      // expected-error @below {{race: memref.store writes @y where another block may read or write}}
      memref.store %v, %y[%i] : memref<8xf32>
    }
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @y at 0 sizes [32] strides [1]>]
}

// -----

// A position that is data is in bounds, but may repeat.
avop.buffer @p variable bytes 32 : tensor<8xf32>
avop.buffer @y result bytes 32 : tensor<8xf32>
func.func @k(%p: memref<8xi32>, %y: memref<8xf32>) attributes {avop.blocks = 1, avop.threads = 32} {
  %v = arith.constant 1.0 : f32
  %last = arith.constant 7 : i32
  avop.forall grid [8] {
  ^bb0(%i: index):
    %loaded = memref.load %p[%i] : memref<8xi32>
    %clamped = arith.minui %loaded, %last : i32
    %at = arith.index_cast %clamped : i32 to index
    // expected-error @below {{race: memref.store writes @y where another thread may read or write}}
    memref.store %v, %y[%at] : memref<8xf32>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<read @p at 0 sizes [32] strides [1]>, #avop.box<write @y at 0 sizes [32] strides [1]>]
}

// -----

avop.buffer @y result bytes 32 : tensor<8xf32>
func.func @k(%y: memref<8xf32>) attributes {avop.blocks = 2, avop.threads = 32} {
  %v = arith.constant 1.0 : f32
  avop.forall grid [8] {
  ^bb0(%i: index):
    memref.store %v, %y[%i] : memref<8xf32>
  }
  avop.forall grid [8] {
  ^bb0(%i: index):
    // expected-error @below {{race: memref.load reads @y in a second loop, for which blocks do not wait}}
    %w = memref.load %y[%i] : memref<8xf32>
  }
  return
}
avop.stream @s cores 1 depth 1 {
  avop.run @k [] core 0 [#avop.box<write @y at 0 sizes [32] strides [1]>]
}

// -----

func.func @k(%c: i1) attributes {avop.blocks = 2, avop.threads = 32} {
  avop.forall blocks [] {
    scf.if %c {
      // expected-error @below {{must stand in a loop of blocks, with only loops of constant bounds between}}
      avop.forall threads [] {
      }
    }
  }
  return
}
