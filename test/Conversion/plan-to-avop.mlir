// RUN: cel-opt %s --split-input-file --plan-choose-radices --plan-tune-kernels \
// RUN:   --convert-plan-to-avop | FileCheck %s

// A row that fills its vectors needs no mask, and each chunk declares its rows.
// CHECK-LABEL: func @map(
// CHECK: affine.for
// CHECK-NOT: masked
// CHECK: vector.load {{.*}} vector<8xf32>
// CHECK: math.sqrt
// CHECK: vector.store
// CHECK: avop.run @map [0, 3, 0] [#avop.box<read @variable at 0 sizes [192] strides [1]>, #avop.box<write @result at 0
// CHECK: avop.run @map [3, 6, 1] [#avop.box<read @variable at 192 sizes [192] strides [1]>, #avop.box<write @result at 192
func.func @rows(%x: memref<6x16xf32> {cel.variable = "x"}, %y: memref<6x16xf32> {plan.result})
    attributes {plan.width = 8} {
  plan.loop 6 by 1 chunks 2 {
  ^bb0(%i: index):
    plan.stage map [6, 16] [%i] on [0] lanes 1 order [0, 1] {
      %0 = plan.read %x : memref<6x16xf32> -> tensor<6x16xf32>
      %1 = cel.sqrt %0 : tensor<6x16xf32>
      plan.write %1, %y : tensor<6x16xf32>, memref<6x16xf32>
    }
  }
  return
}

// -----

// A tail is masked, and a chunk of columns is a strided box.
// CHECK-LABEL: func @copy(
// CHECK: vector.maskedload
// CHECK: vector.maskedstore
// CHECK: avop.run @copy [1, 2, 1] [#avop.box<read @variable at 32 sizes [6, 20] strides [52, 1]>
func.func @columns(%x: memref<6x13xf32> {cel.variable = "x"}, %y: memref<6x13xf32> {plan.result})
    attributes {plan.width = 8} {
  plan.loop 13 by 8 chunks 2 {
  ^bb0(%i: index):
    plan.stage map [6, 13] [%i] on [1] lanes 1 order [0, 1] {
      %0 = plan.read %x : memref<6x13xf32> -> tensor<6x13xf32>
      plan.write %0, %y : tensor<6x13xf32>, memref<6x13xf32>
    }
  }
  return
}

// -----

// A transform is loops of butterflies in vector arithmetic, and calls nothing.
// CHECK-LABEL: func @transform(
// CHECK-NOT: call
// CHECK: affine.for %{{.*}} = 0 to 16
// CHECK: vector.fma
// CHECK: affine.for %{{.*}} = 0 to 8
// CHECK-NOT: call
// CHECK: return
!buffer = memref<128x8xcomplex<f32>>
!field = tensor<128x8xcomplex<f32>>
func.func @sweep(%x: !buffer {cel.variable = "x"}, %y: !buffer {plan.result})
    attributes {plan.width = 8} {
  plan.stage sweep [128, 8] lanes 1 order [1, 0] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.ft %0 axes [0] : !field
    plan.write %1, %y : !field, !buffer
  }
  return
}

// -----

// Planes that are visited again go band by band, and a huge result is streamed.
// CHECK-LABEL: func @map(
// CHECK: affine.for %{{.*}} = 0 to 25
// CHECK: affine.for %{{.*}} = max
// CHECK: affine.for %{{.*}} = max
// CHECK: vector.store {{.*}}nontemporal = true
func.func @large(%x: memref<40x512x512xf32> {cel.variable = "x"},
    %y: memref<40x512x512xf32> {plan.result}) attributes {plan.width = 16} {
  plan.loop 40 by 1 chunks 2 {
  ^bb0(%i: index):
    plan.stage map [40, 512, 512] [%i] on [0] lanes 2 order [0, 1, 2] {
      %0 = plan.read %x : memref<40x512x512xf32> -> tensor<40x512x512xf32>
      %1 = cel.roll %0 shifts [1, 0, 0] : tensor<40x512x512xf32>
      plan.write %1, %y : tensor<40x512x512xf32>, memref<40x512x512xf32>
    }
  }
  return
}

// -----

// CHECK-LABEL: func @map(
// CHECK-NOT: affine.for
// CHECK: affine.for %{{.*}} = max
// CHECK-NOT: = max
// CHECK-NOT: nontemporal = true
func.func @small(%x: memref<8x512x512xf32> {cel.variable = "x"},
    %y: memref<8x512x512xf32> {plan.result}) attributes {plan.width = 16} {
  plan.loop 8 by 1 chunks 2 {
  ^bb0(%i: index):
    plan.stage map [8, 512, 512] [%i] on [0] lanes 2 order [0, 1, 2] {
      %0 = plan.read %x : memref<8x512x512xf32> -> tensor<8x512x512xf32>
      %1 = cel.sqrt %0 : tensor<8x512x512xf32>
      plan.write %1, %y : tensor<8x512x512xf32>, memref<8x512x512xf32>
    }
  }
  return
}
