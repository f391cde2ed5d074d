// RUN: cel-opt %s --plan-split-transforms --plan-fold-lines | FileCheck %s

!line = tensor<4096xcomplex<f32>>
// CHECK-LABEL: func @a_lone_line_becomes_a_matrix
// CHECK: cel.ft %{{.*}} axes [0] {plan.lanes = 1 {{.*}} : tensor<64x64xcomplex<f32>>
// CHECK: cel.ft %{{.*}} axes [1] {plan.lanes = 0 {{.*}} : tensor<64x64xcomplex<f32>>
func.func @a_lone_line_becomes_a_matrix(%x: !line) -> !line {
  %0 = cel.ft %x axes [0] : !line
  return %0 : !line
}

!batch = tensor<16x4096xcomplex<f32>>
// CHECK-LABEL: func @a_batch_fills_the_lanes_already
// CHECK-NOT: cel.reshape
func.func @a_batch_fills_the_lanes_already(%x: !batch) -> !batch {
  %0 = cel.ft %x axes [1] : !batch
  return %0 : !batch
}
