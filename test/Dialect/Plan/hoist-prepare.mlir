// RUN: cel-opt %s --plan-form-stages --plan-choose-lanes --plan-hoist-prepare | FileCheck %s
!r = tensor<64xf32>

// CHECK-LABEL: func @each_parameter_redoes_only_its_own_work
// CHECK: plan.prepare %arg1 :
// CHECK: cel.exp
// CHECK: plan.prepare %arg2 :
// CHECK: cel.log
// CHECK: {{^}}    plan.stage
// CHECK: cel.sin
func.func @each_parameter_redoes_only_its_own_work(%x: !r {cel.variable = "x"},
    %a: !r {cel.parameter = "a"}, %b: !r {cel.parameter = "b"}) -> !r {
  %0 = cel.sin %x : !r
  %1 = cel.exp %a : !r
  %2 = cel.log %b : !r
  %3 = cel.mul %0, %1 : !r
  %4 = cel.add %3, %2 : !r
  return %4 : !r
}

// CHECK-LABEL: func @trivial_work_is_not_worth_a_copy
// CHECK-NOT: plan.prepare
func.func @trivial_work_is_not_worth_a_copy(%x: !r {cel.variable = "x"},
    %a: !r {cel.parameter = "a"}) -> !r {
  %0 = cel.neg %a : !r
  %1 = cel.mul %x, %0 : !r
  return %1 : !r
}
