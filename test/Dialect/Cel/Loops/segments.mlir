// RUN: cel-opt %s --cel-outline-segments -o %t
// RUN: FileCheck %s < %t
// RUN: cel-opt %t --pass-pipeline='builtin.module(builtin.module(plan-pipeline))' -o %t.planned
// RUN: FileCheck %s --check-prefix=PLANNED < %t.planned
// RUN: cel-opt %t.planned --cel-link-segments | FileCheck %s --check-prefix=LINKED
// RUN: sed 's/cel.segment @step/cel.segment @before/' %t.planned | not cel-opt --cel-link-segments 2>&1 | FileCheck %s --check-prefix=MISFIT
// RUN: sed 's/cel.segment @step/cel.segment @other/' %t.planned | not cel-opt --cel-link-segments 2>&1 | FileCheck %s --check-prefix=MISSING
// RUN: sed 's/updates = array<i64: 0>/updates = array<i64: 7>/' %t.planned | not cel-opt --cel-link-segments 2>&1 | FileCheck %s --check-prefix=UPDATE
// RUN: cel-run %t --input u=0,0,0,1 --input c=2 | FileCheck %s --check-prefix=VALUE
!f = tensor<4xf64>

// CHECK: module attributes {cel.schedule}
// CHECK: %[[SQUARE:.*]] = cel.segment @before(%arg1)
// CHECK-NEXT: cel.iterate 3 states(%arg0, %arg0 : {{.*}}) captures(%[[SQUARE]] :
// CHECK-NEXT: ^bb0(%[[NOW:.*]]: tensor<4xf64>, %{{.*}}: tensor<4xf64>, %{{.*}}: tensor<4xf64>):
// CHECK-NEXT: %[[NEXT:.*]] = cel.segment @step(
// CHECK-NEXT: cel.yield %[[NEXT]], %[[NOW]] :
// CHECK: cel.segment @after(
// CHECK: module @step
// CHECK-NEXT: func @model({{.*}}cel.spare{{.*}}cel.parameter

// Only the older state may be overwritten, as the newer one is passed on.
// PLANNED: module @step attributes {{.*}}cel.updates = array<i64: 0>

// LINKED-NOT: module @
// LINKED: llvm.mlir.global internal constant @step.cel_program
// LINKED: llvm.mlir.global internal constant @cel.schedule(
// LINKED: llvm.mlir.global external constant @cel_program

// MISFIT: does not fit @before, which takes ('tensor<4xf64>') and gives ('tensor<4xf64>')
// MISSING: calls @other, which is not a module
// UPDATE: result 0 cannot update argument 7

// VALUE: [8, 16, -64, -1]
func.func @leapfrog(%u: !f {cel.variable = "u"}, %c: !f {cel.parameter = "c"}) -> !f {
  %square = cel.mul %c, %c : !f
  %0:2 = cel.iterate 3 states(%u, %u : !f, !f) captures(%square : !f) -> !f, !f {
  ^bb0(%now: !f, %before: !f, %k: !f):
    %moved = cel.roll %now shifts [1] : !f
    %scaled = cel.mul %moved, %k : !f
    %next = cel.sub %scaled, %before : !f
    cel.yield %next, %now : !f, !f
  }
  %r = cel.neg %0#0 : !f
  return %r : !f
}
