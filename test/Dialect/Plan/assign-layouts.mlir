// RUN: cel-opt %s --plan-split-transforms --plan-form-stages --plan-choose-lanes \
// RUN:   --plan-fuse-loops --plan-assign-layouts | FileCheck %s
!c = tensor<16x64x128xcomplex<f32>>

// CHECK-LABEL: func @a_round_trip_needs_one_plane_and_one_strip
// CHECK: %[[PLANE:.*]] = plan.alloc{{.*}} lanes 2 order [0, 2, 1]
// CHECK-NEXT: plan.stage {{.*}} reversed work %[[PLANE]]
// CHECK: %[[STRIP:.*]] = plan.alloc{{.*}} lanes 1 order [0, 1, 2]
// CHECK-NOT: plan.alloc
// CHECK: work %[[STRIP]]
// CHECK: plan.write %{{.*}}, %[[STRIP]]
// CHECK: plan.write %{{.*}}, %[[PLANE]]
func.func @a_round_trip_needs_one_plane_and_one_strip(%x: !c) -> !c {
  %0 = cel.ft %x axes [1, 2] : !c
  %1 = cel.mul %0, %0 : !c
  %2 = cel.ift %1 axes [1, 2] : !c
  return %2 : !c
}

!r = tensor<64x64xf32>
// CHECK-LABEL: func @a_shift_along_the_lanes_needs_rows
// CHECK: plan.alloc{{.*}} rows
func.func @a_shift_along_the_lanes_needs_rows(%x: !r) -> !r {
  %0 = cel.sin %x : !r
  %1 = cel.roll %0 shifts [0, 1] : !r
  %2 = cel.sub %1, %0 : !r
  return %2 : !r
}

// CHECK-LABEL: func @a_shift_across_the_lanes_does_not
// CHECK: plan.alloc lanes 1 order [0, 1] :
func.func @a_shift_across_the_lanes_does_not(%x: !r) -> !r {
  %0 = cel.sin %x : !r
  %1 = cel.roll %0 shifts [1, 0] : !r
  %2 = cel.sub %1, %0 : !r
  return %2 : !r
}
