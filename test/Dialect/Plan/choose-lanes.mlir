// RUN: cel-opt %s --plan-split-transforms --plan-form-stages --plan-choose-lanes | FileCheck %s
!c = tensor<32x64xcomplex<f32>>

// CHECK-LABEL: func @columns_need_no_transposition
// CHECK: plan.stage [32, 64] lanes 1 order [1, 0]
// CHECK-NOT: across
func.func @columns_need_no_transposition(%x: !c) -> !c {
  %0 = cel.ft %x axes [0] : !c
  return %0 : !c
}

// CHECK-LABEL: func @rows_are_transposed_in_and_out
// CHECK: plan.stage [32, 64] lanes 1 across 0
// CHECK: plan.stage [32, 64] lanes 0 order [0, 1]
// CHECK: plan.stage [32, 64] lanes 0 across 1
func.func @rows_are_transposed_in_and_out(%x: !c) -> !c {
  %0 = cel.ft %x axes [1] : !c
  return %0 : !c
}

// CHECK-LABEL: func @a_short_last_axis_is_gathered
// CHECK: plan.stage [1000, 3] lanes 0 order
// CHECK-NOT: across
func.func @a_short_last_axis_is_gathered(%x: tensor<1000x3xf32>) -> tensor<1000x3xf32> {
  %0 = cel.sin %x : tensor<1000x3xf32>
  return %0 : tensor<1000x3xf32>
}
