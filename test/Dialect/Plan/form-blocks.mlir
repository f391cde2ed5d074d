// RUN: cel-opt %s --cel-set-target=block-bytes=49152 --plan-split-transforms --plan-form-stages \
// RUN:   --plan-choose-radices --plan-form-blocks | cel-opt | FileCheck %s
// RUN: cel-opt %s --cel-set-target --plan-split-transforms --plan-form-stages --plan-choose-radices \
// RUN:   | not cel-opt --plan-form-blocks 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: needs a target.machine with block_bytes

// CHECK-LABEL: func @a_plane_that_fits_stays_in_its_block
// CHECK: plan.loop 128 by 1 blocks
// CHECK: plan.alloc
// CHECK-COUNT-2: plan.stage sweep
// CHECK-NOT: plan.loop
!small = tensor<128x64x64xcomplex<f32>>
func.func @a_plane_that_fits_stays_in_its_block(%x: !small) -> !small {
  %y = cel.ft %x axes [1, 2] : !small
  return %y : !small
}

// CHECK-LABEL: func @a_larger_one_takes_two_launches
// CHECK: plan.loop {{.*}} blocks
// CHECK: plan.stage sweep
// CHECK: plan.loop {{.*}} blocks
// CHECK: plan.stage sweep
!large = tensor<128x128x128xcomplex<f32>>
func.func @a_larger_one_takes_two_launches(%x: !large) -> !large {
  %y = cel.ft %x axes [1, 2] : !large
  return %y : !large
}

// CHECK-LABEL: func @a_stencil_reads_a_halo
// CHECK: plan.loop 1024 by {{[0-9]+}} blocks periodic
// CHECK: plan.loop 1024 by {{[0-9]+}} blocks {
// CHECK: plan.alloc{{.*}} halo [2, 0]
// CHECK: plan.stage map {{.*}} halo [2, 0]
// CHECK: plan.stage map
!image = tensor<1024x1024xf32>
func.func @a_stencil_reads_a_halo(%x: !image) -> !image {
  %y = cel.sin %x {plan.stored} : !image
  %z = cel.roll %y shifts [2, 0] : !image
  %w = cel.add %y, %z : !image
  return %w : !image
}
