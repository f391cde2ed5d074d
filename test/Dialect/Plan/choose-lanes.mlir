// RUN: cel-opt %s --plan-split-transforms --plan-form-stages --plan-choose-lanes | FileCheck %s
!c = tensor<32x64xcomplex<f32>>

// CHECK-LABEL: func @columns_need_no_transposition
// CHECK: plan.stage sweep [32, 64] lanes 1 order [1, 0]
// CHECK-NOT: across
func.func @columns_need_no_transposition(%x: !c) -> !c {
  %0 = cel.ft %x axes [0] : !c
  return %0 : !c
}

// CHECK-LABEL: func @rows_are_transposed_in_and_out
// CHECK: plan.stage transpose [32, 64] lanes 1 across 0
// CHECK: plan.stage sweep [32, 64] lanes 0 order [0, 1]
// CHECK: plan.stage transpose [32, 64] lanes 0 across 1
func.func @rows_are_transposed_in_and_out(%x: !c) -> !c {
  %0 = cel.ft %x axes [1] : !c
  return %0 : !c
}

// CHECK-LABEL: func @channels_are_parted_and_joined
// CHECK: plan.stage transpose [1000, 3] lanes 1 across 0
// CHECK: plan.stage map [1000, 3] lanes 0 order
// CHECK: plan.stage transpose [1000, 3] lanes 0 across 1
func.func @channels_are_parted_and_joined(%x: tensor<1000x3xf32>) -> tensor<1000x3xf32> {
  %0 = cel.sin %x : tensor<1000x3xf32>
  return %0 : tensor<1000x3xf32>
}

!terms = tensor<60x40x64xf32>
// CHECK-LABEL: func @a_contraction_gets_a_register_tile
// CHECK: plan.stage contraction [60, 40, 64] lanes 2 order [2, 0, 1] registers [6, 40, 32]
func.func @a_contraction_gets_a_register_tile(%a: tensor<60x40xf32>, %b: tensor<40x64xf32>)
    -> tensor<60x64xf32> {
  %0 = cel.broadcast %a axes [0, 1] : tensor<60x40xf32> -> !terms
  %1 = cel.broadcast %b axes [1, 2] : tensor<40x64xf32> -> !terms
  %2 = cel.mul %0, %1 : !terms
  %3 = cel.reduce %2 axes [1] : !terms -> tensor<60x64xf32>
  return %3 : tensor<60x64xf32>
}

// CHECK-LABEL: func @a_sum_that_shares_no_operand_gets_none
// CHECK-NOT: registers
func.func @a_sum_that_shares_no_operand_gets_none(%a: !terms) -> tensor<60x64xf32> {
  %0 = cel.reduce %a axes [1] : !terms -> tensor<60x64xf32>
  return %0 : tensor<60x64xf32>
}

// Along either axis the flat field is gathered, so a transposition would gain nothing.
// CHECK-LABEL: func @a_reshape_hides_no_stride
// CHECK: plan.stage {{.*}} [64, 64] lanes 1 order
// CHECK-NOT: plan.stage
func.func @a_reshape_hides_no_stride(%x: tensor<8192xf32>) -> tensor<64x64xf32> {
  %0 = cel.slice %x starts [0] strides [2] : tensor<8192xf32> -> tensor<4096xf32>
  %1 = cel.slice %x starts [1] strides [2] : tensor<8192xf32> -> tensor<4096xf32>
  %2 = cel.mul %0, %1 : tensor<4096xf32>
  %3 = cel.reshape %2 : tensor<4096xf32> -> tensor<64x64xf32>
  return %3 : tensor<64x64xf32>
}
