// RUN: cel-opt %s --cel-narrow-histories --cel-simplify-loops | FileCheck %s
!f = tensor<8xf32>
!h = tensor<9x8xf32>

// CHECK-LABEL: func @the_adjoint_needs_only_a_sum
// CHECK: %[[FIRST:.*]] = cel.add %arg0, %arg1
// CHECK: %[[LOOP:.*]]:4 = cel.iterate 9 states(%arg0, %arg1, %[[FIRST]] :
// CHECK: ^bb0(%{{.*}}: tensor<8xf32>, %{{.*}}: tensor<8xf32>, %[[SUM:.*]]: tensor<8xf32>):
// CHECK: %[[NEXT:.*]] = cel.add
// CHECK-NEXT: cel.yield %{{.*}}, %{{.*}}, %[[NEXT]], %[[SUM]] :
// CHECK: cel.iterate 9 reverse states({{.*}}) inputs(%[[LOOP]]#3 :
// CHECK-NOT: cel.add
func.func @the_adjoint_needs_only_a_sum(%u: !f, %v: !f) -> !f {
  %0:4 = cel.iterate 9 states(%u, %v : !f, !f) -> !f, !f, !h, !h {
  ^bb0(%a: !f, %b: !f):
    %sum = cel.add %a, %b : !f
    %c = cel.mul %sum, %b : !f
    %d = cel.cos %a : !f
    cel.yield %c, %d, %a, %b : !f, !f, !f, !f
  }
  %1 = cel.iterate 9 reverse states(%0#0 : !f) inputs(%0#2, %0#3 : !h, !h) -> !f {
  ^bb0(%g: !f, %a: !f, %b: !f):
    %sum = cel.add %a, %b : !f
    %next = cel.mul %g, %sum : !f
    cel.yield %next : !f
  }
  return %1 : !f
}

// CHECK-LABEL: func @the_adjoint_needs_a_state_too
// CHECK: cel.iterate 9 states(%arg0, %arg1 :
func.func @the_adjoint_needs_a_state_too(%u: !f, %v: !f) -> !f {
  %0:4 = cel.iterate 9 states(%u, %v : !f, !f) -> !f, !f, !h, !h {
  ^bb0(%a: !f, %b: !f):
    %sum = cel.add %a, %b : !f
    %c = cel.mul %sum, %b : !f
    %d = cel.cos %a : !f
    cel.yield %c, %d, %a, %b : !f, !f, !f, !f
  }
  %1 = cel.iterate 9 reverse states(%0#0 : !f) inputs(%0#2, %0#3 : !h, !h) -> !f {
  ^bb0(%g: !f, %a: !f, %b: !f):
    %sum = cel.add %a, %b : !f
    %scaled = cel.mul %g, %sum : !f
    %next = cel.mul %scaled, %a : !f
    cel.yield %next : !f
  }
  return %1 : !f
}
