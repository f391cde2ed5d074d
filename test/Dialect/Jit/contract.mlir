// RUN: cel-opt %s --jit-contract | FileCheck %s --implicit-check-not=fastmath

// Only the first sum is fused. The second is compared, and the third gains a
// difference of products.
// CHECK-LABEL: func @long
// CHECK: %[[P:.*]] = arith.mulf %{{.*}} fastmath<contract>
// CHECK: arith.addf %{{.*}}, %[[P]] fastmath<contract>
func.func @long(%x: f32, %y: f32, %n: index) -> (f32, i1, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sums:3 = scf.for %i = %c0 to %n step %c1
      iter_args(%s = %x, %t = %x, %u = %x) -> (f32, f32, f32) {
    %p = arith.mulf %x, %y : f32
    %s1 = arith.addf %s, %p : f32
    %q = arith.mulf %x, %y : f32
    %t1 = arith.addf %t, %q : f32
    %xx = arith.mulf %x, %x : f32
    %yy = arith.mulf %y, %y : f32
    %u1 = arith.addf %u, %xx : f32
    %u2 = arith.subf %u1, %yy : f32
    scf.yield %s1, %t1, %u2 : f32, f32, f32
  }
  %same = arith.cmpf oeq, %sums#1, %y : f32
  return %sums#0, %same, %sums#2 : f32, i1, f32
}

// CHECK-LABEL: func @short
func.func @short(%x: f32, %y: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %sum = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %x) -> f32 {
    %p = arith.mulf %x, %y : f32
    %s1 = arith.addf %s, %p : f32
    scf.yield %s1 : f32
  }
  return %sum : f32
}
