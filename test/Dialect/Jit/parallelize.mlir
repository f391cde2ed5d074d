// RUN: cel-opt %s --split-input-file --jit-raise-affine --jit-assign | FileCheck %s --check-prefix=ASSIGN
// RUN: cel-opt %s --split-input-file --jit-parallelize=cores=2 | cel-opt --split-input-file | FileCheck %s
// RUN: cel-opt %s --split-input-file --jit-pipeline | FileCheck %s --check-prefix=LLVM

// A product gets panels, and six rows of accumulators.
// ASSIGN: jit.block = {{.*}}jit.lanes = 64 {{.*}}jit.rows = 6
// CHECK: jit.chunks @main.nest0
// CHECK: memref.alloc
// CHECK: :6 = scf.for {{.*}} -> (vector<64xf32>,
// CHECK: avop.run @chunk [1] core 0
// CHECK: avop.run @chunk {{.*}} core 1
// LLVM: @cel_program
!matrix = memref<1024x1024xf32>
func.func @main(%a: !matrix, %b: !matrix, %c: !matrix) {
  affine.for %i = 0 to 1024 {
    affine.for %j = 0 to 1024 {
      %zero = arith.constant 0.0 : f32
      %sum = affine.for %k = 0 to 1024 iter_args(%old = %zero) -> f32 {
        %x = affine.load %a[%i, %k] : !matrix
        %y = affine.load %b[%k, %j] : !matrix
        %xy = arith.mulf %x, %y : f32
        %new = arith.addf %old, %xy : f32
        affine.yield %new : f32
      }
      affine.store %sum, %c[%i, %j] : !matrix
    }
  }
  return
}

// -----

// Reading ahead allows lanes, with a mask for the last ones, but no threads.
// ASSIGN: in order, as an iteration overwrites
// ASSIGN: affine.store
// CHECK-NOT: jit.chunks
// CHECK: vector.store
// CHECK: vector.maskedstore
// LLVM: llvm.intr.masked.store
func.func @main(%a: memref<1000001xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 999999 : index
  scf.for %i = %c0 to %n step %c1 {
    %next = arith.addi %i, %c1 : index
    %x = memref.load %a[%next] : memref<1000001xf32>
    memref.store %x, %a[%i] : memref<1000001xf32>
  }
  return
}

// -----

// Reading behind allows neither.
// ASSIGN: serial, as an iteration reads
// CHECK: serial, as
// CHECK-NOT: {{vector|jit.chunks}}
func.func @main(%a: memref<1000001xf32>) {
  affine.for %i = 1 to 1000001 {
    %x = affine.load %a[%i - 1] : memref<1000001xf32>
    affine.store %x, %a[%i] : memref<1000001xf32>
  }
  return
}
