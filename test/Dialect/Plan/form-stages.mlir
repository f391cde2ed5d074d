// RUN: cel-opt %s --plan-form-stages | FileCheck %s
!c = tensor<16x32xcomplex<f32>>
!r = tensor<16x32xf32>

// CHECK-LABEL: func @a_round_trip_is_one_sweep
// CHECK: plan.stage sweep [16, 32]
// CHECK-NOT: plan.write
// CHECK: cel.ft
// CHECK-NOT: plan.stage
// CHECK-DAG: plan.accumulate
// CHECK-DAG: cel.ift
// CHECK: plan.stage map []
func.func @a_round_trip_is_one_sweep(%x: !c, %d: !c) -> (tensor<f32>, !c) {
  %0 = cel.ft %x axes [1] : !c
  %1 = cel.sub %0, %d : !c
  %2 = cel.dot %1, %1 : !c
  %3 = cel.ift %1 axes [1] : !c
  return %2, %3 : tensor<f32>, !c
}

// CHECK-LABEL: func @another_axis_is_another_stage
// CHECK: %[[SPECTRUM:.*]] = plan.alloc
// CHECK: plan.write %{{.*}}, %[[SPECTRUM]]
// CHECK: plan.stage
// CHECK: plan.read %[[SPECTRUM]]
func.func @another_axis_is_another_stage(%x: !c) -> !c {
  %0 = cel.ft %x axes [1] : !c
  %1 = cel.ift %0 axes [0] : !c
  return %1 : !c
}

// CHECK-LABEL: func @a_costly_halo_is_stored
// CHECK: plan.alloc
func.func @a_costly_halo_is_stored(%x: !r) -> !r {
  %0 = cel.sin %x : !r
  %1 = cel.roll %0 shifts [1, 0] : !r
  %2 = cel.sub %1, %0 : !r
  return %2 : !r
}

// CHECK-LABEL: func @a_cheap_halo_is_recomputed
// CHECK-NOT: plan.alloc
func.func @a_cheap_halo_is_recomputed(%x: !r) -> !r {
  %0 = cel.mul %x, %x : !r
  %1 = cel.roll %0 shifts [1, 0] : !r
  %2 = cel.sub %1, %0 : !r
  return %2 : !r
}

!huge = tensor<1024x1024x1024xf32>
// CHECK-LABEL: func @a_huge_halo_is_recomputed
// CHECK-NOT: plan.alloc
func.func @a_huge_halo_is_recomputed(%x: !huge) -> !huge {
  %0 = cel.sin %x : !huge
  %1 = cel.roll %0 shifts [1, 0, 0] : !huge
  %2 = cel.sub %1, %0 : !huge
  return %2 : !huge
}
