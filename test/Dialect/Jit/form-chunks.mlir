// RUN: cel-opt %s --split-input-file --jit-version --jit-lower-affine --jit-form-chunks=cores=2 | FileCheck %s

// With a symbolic bound, blocks are dealt out in turn.
// CHECK: threaded when large, in blocks of 100
// CHECK: {jit.rounds}
// CHECK: avop.run @chunk [1] core 1
// CHECK: avop.run @chunk [63] core 0
func.func @main(%a: memref<?xf32>, %n: index {jit.small}, %x: f32) {
  affine.for %i = 0 to %n {
    affine.store %x, %a[%i] : memref<?xf32>
  } {jit.block = 100}
  return
}

// -----

// The verifier catches a loop that was wrongly taken to be parallel.
// CHECK: on one core, as the verifier cannot keep its chunks apart
// CHECK-NOT: jit.chunks
func.func @main(%a: memref<1001xf32>) {
  affine.for %i = 0 to 1000 {
    %x = affine.load %a[%i + 1] : memref<1001xf32>
    affine.store %x, %a[%i] : memref<1001xf32>
  } {jit.block = 100}
  return
}

// -----

// A range that comes from data gets a copy with no check in it.
// CHECK: scf.for
// CHECK-NOT: jit.index
// CHECK: } else {
// CHECK: jit.index
// CHECK: {jit.cold}
func.func @main(%a: memref<999xf32>, %first: memref<index>, %x: f32) {
  %c1 = arith.constant 1 : index
  %n = arith.constant 999 : index
  %start = memref.load %first[] : memref<index>
  scf.for %i = %start to %n step %c1 {
    %k = jit.index %i, %n site 0
    memref.store %x, %a[%k] : memref<999xf32>
  }
  return
}
