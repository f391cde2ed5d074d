// RUN: cel-opt %s --plan-split-transforms --plan-form-stages --plan-choose-lanes \
// RUN:   --plan-fuse-loops | FileCheck %s
!coils = tensor<8x40x96x128xcomplex<f32>>
!image = tensor<40x96x128xcomplex<f32>>

// CHECK-LABEL: func @slices_hold_coils_hold_strips
// CHECK: plan.loop 40 by 1 chunks 40
// CHECK: plan.alloc[%{{.*}}] on [0]
// CHECK: plan.loop 8 by 1 serial {
// CHECK: cel.ft %{{.*}} axes [2]
// CHECK: plan.loop 96 by 16 serial {
// CHECK: cel.ft %{{.*}} axes [3]
// CHECK: cel.ift %{{.*}} axes [3]
// CHECK-NOT: chunks
// CHECK: plan.accumulate
func.func @slices_hold_coils_hold_strips(%x: !image, %s: !coils) -> !image {
  %0 = cel.broadcast %x axes [1, 2, 3] : !image -> !coils
  %1 = cel.mul %0, %s : !coils
  %2 = cel.ft %1 axes [2, 3] : !coils
  %3 = cel.mul %2, %2 : !coils
  %4 = cel.ift %3 axes [2, 3] : !coils
  %5 = cel.reduce %4 axes [0] : !coils -> !image
  return %5 : !image
}

// CHECK-LABEL: func @whole_volumes_take_three_parallel_phases
// CHECK: plan.loop 8 by 1 stream {
// CHECK: plan.loop {{.*}} chunks
// CHECK: cel.ft %{{.*}} axes [1]
// CHECK: plan.loop 40 by 1 chunks
// CHECK: cel.ft %{{.*}} axes [3]
// CHECK: plan.loop {{.*}} chunks
// CHECK: cel.ift %{{.*}} axes [1]
func.func @whole_volumes_take_three_parallel_phases(%x: !image, %s: !coils) -> !image {
  %0 = cel.broadcast %x axes [1, 2, 3] : !image -> !coils
  %1 = cel.mul %0, %s : !coils
  %2 = cel.ft %1 axes [1, 2, 3] : !coils
  %3 = cel.mul %2, %2 : !coils
  %4 = cel.ift %3 axes [1, 2, 3] : !coils
  %5 = cel.reduce %4 axes [0] : !coils -> !image
  return %5 : !image
}

!line = tensor<1048576xf32>
// CHECK-LABEL: func @a_halo_cuts_the_loop
// CHECK-NEXT: plan.alloc lanes 0
// CHECK-COUNT-2: plan.loop 1048576 by 16 chunks
func.func @a_halo_cuts_the_loop(%x: !line) -> !line {
  %0 = cel.sin %x : !line
  %1 = cel.exp %0 : !line
  %2 = cel.roll %1 shifts [1] : !line
  %3 = cel.sub %2, %1 : !line
  return %3 : !line
}

// CHECK-LABEL: func @a_cheaper_halo_is_recomputed
// CHECK-NEXT: plan.loop 1048576 by 16 chunks
// CHECK-NOT: plan.loop
func.func @a_cheaper_halo_is_recomputed(%x: !line) -> !line {
  %0 = cel.sin %x : !line
  %1 = cel.roll %0 shifts [1] : !line
  %2 = cel.sub %1, %0 : !line
  return %2 : !line
}
