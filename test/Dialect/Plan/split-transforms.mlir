// RUN: cel-opt %s --plan-split-transforms | FileCheck %s
!volume = tensor<32x48x64xcomplex<f32>>

// CHECK-LABEL: func @round_trip_meets_on_the_last_axis
// CHECK-SAME: plan.width = 16
// CHECK-NEXT: cel.ft %{{.*}} axes [1] centered {plan.lanes = 2
// CHECK-NEXT: cel.ft %{{.*}} axes [2] centered {plan.lanes = 1
// CHECK-NEXT: cel.ift %{{.*}} axes [2] {plan.lanes = 1
// CHECK-NEXT: cel.ift %{{.*}} axes [1] {plan.lanes = 2
func.func @round_trip_meets_on_the_last_axis(%x: !volume) -> !volume {
  %0 = cel.ft %x axes [1, 2] centered : !volume
  %1 = cel.ift %0 axes [1, 2] : !volume
  return %1 : !volume
}

!small = tensor<64x2x1xcomplex<f64>>
// CHECK-LABEL: func @short_axes_leave_the_lanes_to_the_batch
// CHECK-SAME: plan.width = 8
// CHECK-NEXT: cel.ft %{{.*}} axes [1] {plan.lanes = 0
// CHECK-NEXT: return
func.func @short_axes_leave_the_lanes_to_the_batch(%x: !small) -> !small {
  %0 = cel.ft %x axes [1, 2] : !small
  return %0 : !small
}
