// A schedule that is set by hand is kept by the passes and obeyed by the emitter.
//
// RUN: cel-opt %s --split-input-file --plan-choose-lanes --plan-fuse-loops --plan-assign-layouts \
// RUN:   --plan-choose-radices --plan-assign-memory --plan-tune-kernels | FileCheck %s --check-prefix=PLAN
// RUN: cel-opt %s --split-input-file --plan-pipeline --avop-map-memory --avop-schedule='cores=2' \
// RUN:   --avop-verify | FileCheck %s

// Left alone, 64 would be 8 x 8. The first pass has 2 legs, and so 32 butterflies; the second
// has 2 butterflies of 32 legs.
// PLAN-LABEL: func @radices
// PLAN: plan.stage sweep {{.*}} radices [2, 32]
// CHECK-LABEL: func @transform(
// CHECK: affine.for %{{.*}} = 0 to 32 {
// CHECK: affine.for %{{.*}} = 0 to 2 {
// CHECK-NOT: = 0 to 8 {
// CHECK: avop.stream
func.func @radices(%x: memref<64x16xcomplex<f32>> {cel.variable = "x"},
                   %y: memref<64x16xcomplex<f32>> {plan.result}) attributes {plan.width = 16} {
  plan.stage sweep [64, 16] lanes 1 radices [2, 32] {
    %0 = plan.read %x : memref<64x16xcomplex<f32>> -> tensor<64x16xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<64x16xcomplex<f32>>
    plan.write %1, %y : tensor<64x16xcomplex<f32>>, memref<64x16xcomplex<f32>>
  }
  return
}

// -----

// Three AVOps take 40, 40 and 20 rows of 64 bytes. Inside, 8 rows of the square are held.
// PLAN-LABEL: func @nested_tiles
// PLAN: plan.loop 100 by 40 chunks 3
// PLAN: plan.loop 100 by 8 within %{{.*}} serial
// PLAN-NEXT: ^bb0(%[[INNER:.*]]: index)
// PLAN-NEXT: plan.alloc[%[[INNER]]] on [0] {{.*}}in local
// CHECK: avop.buffer @local local {{.*}}bytes 512
// CHECK: avop.run @map [0, 1, 0] {{.*}}<write @result at 0 sizes [2560]
// CHECK: avop.run @map [2, 3, 1] {{.*}}<write @result at 5120 sizes [1280]
// CHECK: avop.run @map [1, 2, 2] {{.*}}<write @result at 2560 sizes [2560]
func.func @nested_tiles(%x: memref<100x16xf32> {cel.variable = "x"},
                        %y: memref<100x16xf32> {plan.result}) attributes {plan.width = 16} {
  %squares = plan.alloc : memref<100x16xf32>
  plan.loop 100 by 40 chunks 3 {
  ^bb0(%outer: index):
    plan.loop 100 by 8 within %outer {
    ^bb0(%inner: index):
      plan.stage map [100, 16][%inner] on [0] {
        %0 = plan.read %x : memref<100x16xf32> -> tensor<100x16xf32>
        %1 = cel.mul %0, %0 : tensor<100x16xf32>
        plan.write %1, %squares : tensor<100x16xf32>, memref<100x16xf32>
      }
      plan.stage map [100, 16][%inner] on [0] {
        %0 = plan.read %squares : memref<100x16xf32> -> tensor<100x16xf32>
        %1 = cel.neg %0 : tensor<100x16xf32>
        plan.write %1, %y : tensor<100x16xf32>, memref<100x16xf32>
      }
    }
  }
  return
}

// -----

// Tiles overlap: each computes 12 rows of the square, for 10 rows of its difference.
// PLAN-LABEL: func @overlapping_tiles
// PLAN: plan.loop 100 by 10 chunks 1
// PLAN: plan.alloc[%{{.*}}] on [0] halo [1]
// CHECK: avop.buffer @local local {{.*}}bytes 768
func.func @overlapping_tiles(%x: memref<100x16xf32> {cel.variable = "x"},
                             %y: memref<100x16xf32> {plan.result}) attributes {plan.width = 16} {
  %squares = plan.alloc : memref<100x16xf32>
  plan.loop 100 by 10 {
  ^bb0(%tile: index):
    plan.stage map [100, 16][%tile] on [0] halo [1] {
      %0 = plan.read %x : memref<100x16xf32> -> tensor<100x16xf32>
      %1 = cel.mul %0, %0 : tensor<100x16xf32>
      plan.write %1, %squares : tensor<100x16xf32>, memref<100x16xf32>
    }
    plan.stage map [100, 16][%tile] on [0] {
      %0 = plan.read %squares : memref<100x16xf32> -> tensor<100x16xf32>
      %1 = cel.slice %0 starts [1, 0] strides [1, 1] : tensor<100x16xf32> -> tensor<99x16xf32>
      %2 = cel.pad %1 starts [0, 0] strides [1, 1] : tensor<99x16xf32> -> tensor<100x16xf32>
      %3 = cel.sub %2, %0 : tensor<100x16xf32>
      plan.write %3, %y : tensor<100x16xf32>, memref<100x16xf32>
    }
  }
  return
}

// -----

// Left alone, the tile would have 6 rows of 2 vectors. This one has 3 sums of one vector each.
// PLAN-LABEL: func @register_tile
// PLAN: plan.stage contraction {{.*}} registers [3, 20, 16]
// CHECK: affine.for %{{.*}} = 0 to 20 {
// CHECK-COUNT-3: arith.addf
// CHECK-NOT: arith.addf
// CHECK: return
func.func @register_tile(%a: memref<12x20xf32> {cel.variable = "a"}, %b: memref<20x32xf32> {cel.variable = "b"},
                         %c: memref<12x32xf32> {plan.result}) attributes {plan.width = 16} {
  plan.stage contraction [12, 20, 32] lanes 2 registers [3, 20, 16] {
    %0 = plan.read %a : memref<12x20xf32> -> tensor<12x20xf32>
    %1 = plan.read %b : memref<20x32xf32> -> tensor<20x32xf32>
    %2 = cel.broadcast %0 axes [0, 1] : tensor<12x20xf32> -> tensor<12x20x32xf32>
    %3 = cel.broadcast %1 axes [1, 2] : tensor<20x32xf32> -> tensor<12x20x32xf32>
    %4 = cel.sub %2, %3 : tensor<12x20x32xf32>
    plan.accumulate %4, %c axes [1] : tensor<12x20x32xf32>, memref<12x32xf32>
  }
  return
}

// -----

// The first buffer is too small to stream by default, and the second would.
// CHECK: vector.store {{.*}} {nontemporal = true} : memref<64xf32>
// CHECK: vector.store {{.*}}] : memref<16777216xf32>
func.func @streaming(%small: memref<64xf32> {plan.result}, %large: memref<16777216xf32> {plan.result},
                     %x: memref<f32> {cel.variable = "x"})
    attributes {plan.width = 16} {
  plan.stage map [64] {
    %1 = plan.read %x : memref<f32> -> tensor<f32>
    %0 = cel.broadcast %1 axes [] : tensor<f32> -> tensor<64xf32>
    plan.write %0, %small {streaming = true} : tensor<64xf32>, memref<64xf32>
  }
  plan.stage map [16777216] {
    %1 = plan.read %x : memref<f32> -> tensor<f32>
    %0 = cel.broadcast %1 axes [] : tensor<f32> -> tensor<16777216xf32>
    plan.write %0, %large {streaming = false} : tensor<16777216xf32>, memref<16777216xf32>
  }
  return
}
