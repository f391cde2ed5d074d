// RUN: cel-opt %s --jit-wrap --jit-settle-flags --canonicalize | FileCheck %s

// CHECK-LABEL: func @masked_after_a_loop
// CHECK-NOT: jit.
// CHECK: arith.muli %{{.*}} : i64
// CHECK-NOT: jit.
func.func @masked_after_a_loop(%seed: index, %n: index, %fine: i1) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = jit.fits %fine, %seed site 0
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%h = %start) -> index {
    %product = jit.exact mul %h, %seed site 1
    %sum = jit.exact add %product, %i site 2
    scf.yield %sum : index
  }
  %low = jit.low %last
  return %low : index
}

// CHECK-LABEL: func @also_needed_whole
// CHECK: jit.check %{{.*}} site 0
// CHECK: jit.exact mul
func.func @also_needed_whole(%x: index, %fine: i1) -> (index, i1) {
  %y = jit.fits %fine, %x site 0
  %product = jit.exact mul %x, %y site 1
  %low = jit.low %product
  %larger = arith.cmpi sgt, %product, %x : index
  return %low, %larger : index, i1
}

// CHECK-LABEL: func @flags
// CHECK: %[[RUNS:.*]] = arith.cmpi sgt
// CHECK: %[[SUM:.*]] = scf.for {{.*}} -> (f32) {
// CHECK: return %[[SUM]], %[[RUNS]]
func.func @flags(%x: f32, %n: index) -> (f32, i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %no = arith.constant false
  %yes = arith.constant true
  %last:3 = scf.for %i = %c0 to %n step %c1
      iter_args(%s = %x, %ran = %no, %unread = %no) -> (f32, i1, i1) {
    %sum = arith.addf %s, %x : f32
    %grew = arith.cmpf ogt, %sum, %s : f32
    %ever = arith.ori %unread, %grew : i1
    scf.yield %sum, %yes, %ever : f32, i1, i1
  }
  return %last#0, %last#1 : f32, i1
}
