// RUN: cel-opt %s --cel-delay-states | FileCheck %s
!f = tensor<8xf32>

// CHECK-LABEL: func @negation
// CHECK: %[[FIRST:.*]] = cel.neg %arg1
// CHECK: %[[LAST:.*]]:2 = cel.iterate 9 states(%arg0, %[[FIRST]] :
// CHECK: ^bb0(%[[A:.*]]: tensor<8xf32>, %[[B:.*]]: tensor<8xf32>):
// CHECK: cel.neg %[[B]]
// CHECK: cel.yield %{{.*}}, %[[A]] :
// CHECK: %[[RESULT:.*]] = cel.neg %[[LAST]]#1
// CHECK: return %[[RESULT]]
func.func @negation(%u: !f, %v: !f) -> !f {
  %0:2 = cel.iterate 9 states(%u, %v : !f, !f) -> !f, !f {
  ^bb0(%a: !f, %b: !f):
    %sum = cel.add %a, %b : !f
    %minus = cel.neg %a : !f
    cel.yield %sum, %minus : !f, !f
  }
  return %0#1 : !f
}

// CHECK-LABEL: func @damping_from_zero
// CHECK: ^bb0(%[[A:.*]]: tensor<8xf32>, %[[B:.*]]: tensor<8xf32>, %[[D:.*]]: tensor<8xf32>):
// CHECK: cel.strong_mul %[[B]], %[[D]]
// CHECK: cel.yield %{{.*}}, %[[A]] :
func.func @damping_from_zero(%u: !f, %damping: !f) -> !f {
  %zero = cel.constant 0.0 : !f
  %0:2 = cel.iterate 9 states(%u, %zero : !f, !f) captures(%damping : !f) -> !f, !f {
  ^bb0(%a: !f, %b: !f, %d: !f):
    %sum = cel.add %a, %b : !f
    %damped = cel.strong_mul %a, %d : !f
    cel.yield %sum, %damped : !f, !f
  }
  return %0#0 : !f
}

// CHECK-LABEL: func @damping_has_no_inverse
// CHECK: %[[DAMPED:.*]] = cel.strong_mul
// CHECK-NEXT: cel.yield %{{.*}}, %[[DAMPED]] :
func.func @damping_has_no_inverse(%u: !f, %damping: !f) -> !f {
  %0:2 = cel.iterate 9 states(%u, %u : !f, !f) captures(%damping : !f) -> !f, !f {
  ^bb0(%a: !f, %b: !f, %d: !f):
    %sum = cel.add %a, %b : !f
    %damped = cel.strong_mul %a, %d : !f
    cel.yield %sum, %damped : !f, !f
  }
  return %0#0 : !f
}
