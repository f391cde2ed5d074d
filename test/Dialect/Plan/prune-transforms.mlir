// RUN: cel-opt %s --plan-split-transforms --plan-prune-transforms | FileCheck %s
!big = tensor<64x64xcomplex<f32>>
!small = tensor<32x32xcomplex<f32>>

// CHECK-LABEL: func @zero_lines_are_skipped
// CHECK: cel.ft %{{.*}} axes [0] {{.*}} : tensor<64x32xcomplex<f32>>
// CHECK: cel.ft %{{.*}} axes [1] {{.*}} : tensor<64x64xcomplex<f32>>
func.func @zero_lines_are_skipped(%x: !small) -> !big {
  %0 = cel.pad %x starts [0, 16] strides [1, 1] : !small -> !big
  %1 = cel.ft %0 axes [0, 1] : !big
  return %1 : !big
}

// CHECK-LABEL: func @cropped_lines_are_skipped
// CHECK: cel.ift %{{.*}} axes [1] {{.*}} : tensor<64x64xcomplex<f32>>
// CHECK: cel.ift %{{.*}} axes [0] {{.*}} : tensor<64x32xcomplex<f32>>
func.func @cropped_lines_are_skipped(%x: !big) -> !small {
  %0 = cel.ift %x axes [0, 1] : !big
  %1 = cel.slice %0 starts [0, 0] strides [1, 2] : !big -> !small
  return %1 : !small
}

// CHECK-LABEL: func @lines_wanted_elsewhere_stay
// CHECK-NOT: plan.pruned
// CHECK: cel.ift %{{.*}} axes [0] {{.*}} : tensor<64x64xcomplex<f32>>
func.func @lines_wanted_elsewhere_stay(%x: !big) -> (!small, !big) {
  %0 = cel.ift %x axes [0, 1] : !big
  %1 = cel.slice %0 starts [0, 0] strides [1, 2] : !big -> !small
  return %1, %0 : !small, !big
}

// CHECK-LABEL: func @masked_lines_are_skipped_both_ways
// CHECK: cel.ft %{{.*}} axes [0] {{.*}} : tensor<64x64xcomplex<f32>>
// CHECK-NEXT: cel.take
// CHECK-NEXT: cel.ft %{{.*}} axes [1] {{.*}} : tensor<16x64xcomplex<f32>>
// CHECK-NEXT: cel.ift %{{.*}} axes [1] {{.*}} : tensor<16x64xcomplex<f32>>
// CHECK-NEXT: cel.take
// CHECK-NEXT: cel.ift %{{.*}} axes [0] {{.*}} : tensor<64x64xcomplex<f32>>
func.func @masked_lines_are_skipped_both_ways(
    %x: !big, %m: tensor<64xi1> {cel.parameter = "m", cel.count = 16}) -> !big {
  %mask = cel.broadcast %m axes [0] : tensor<64xi1> -> tensor<64x64xi1>
  %0 = cel.ft %x axes [0, 1] : !big
  %1 = cel.project %mask, %0 : !big
  %2 = cel.ift %1 axes [0, 1] : !big
  return %2 : !big
}

// CHECK-LABEL: func @promised_lines_become_tables
// CHECK: %[[LINES:.*]] = plan.table dense<[3, 40]>
// CHECK: cel.take %{{.*}} at %[[LINES]]
func.func @promised_lines_become_tables(%x: !big, %m: tensor<64xi1> {
    cel.parameter = "m", cel.count = 2, cel.positions = array<i64: 3, 40>}) -> !big {
  %mask = cel.broadcast %m axes [0] : tensor<64xi1> -> tensor<64x64xi1>
  %0 = cel.ft %x axes [0, 1] : !big
  %1 = cel.project %mask, %0 : !big
  return %1 : !big
}

// CHECK-LABEL: func @a_mask_of_unknown_count_prunes_nothing
// CHECK-NOT: cel.take
func.func @a_mask_of_unknown_count_prunes_nothing(
    %x: !big, %m: tensor<64xi1> {cel.parameter = "m"}) -> !big {
  %mask = cel.broadcast %m axes [0] : tensor<64xi1> -> tensor<64x64xi1>
  %0 = cel.ft %x axes [0, 1] : !big
  %1 = cel.project %mask, %0 : !big
  return %1 : !big
}
