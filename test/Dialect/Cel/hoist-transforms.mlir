// RUN: cel-opt %s --cel-hoist-transforms | FileCheck %s
!image = tensor<4x8xcomplex<f32>>

// CHECK-LABEL: func @mask_constant_along_rows
// CHECK: %[[K:.*]] = cel.ft %arg0 axes [0] centered
// CHECK: %[[D:.*]] = cel.ift %arg2 axes [1] centered
// CHECK: cel.sub %[[K]], %[[D]]
func.func @mask_constant_along_rows(%x: !image {cel.variable = "x"}, %m: tensor<4xi1>,
                                    %d: !image) -> tensor<f32> {
  %mask = cel.broadcast %m axes [0] : tensor<4xi1> -> tensor<4x8xi1>
  %0 = cel.ft %x axes [0, 1] centered : !image
  %1 = cel.sub %0, %d : !image
  %2 = cel.project %mask, %1 : !image
  %3 = cel.dot %2, %2 : !image
  return %3 : tensor<f32>
}

// The inverse transform goes; the filter keeps the forward one.
// CHECK-LABEL: func @convolution
// CHECK-NEXT: cel.ft %arg0 axes [0, 1]
// CHECK-NEXT: %[[K:.*]] = cel.mul
// CHECK-NEXT: %[[D:.*]] = cel.ft %arg2 axes [0, 1]
// CHECK-NEXT: cel.sub %[[K]], %[[D]]
func.func @convolution(%x: !image {cel.variable = "x"}, %h: !image, %d: !image) -> tensor<f32> {
  %0 = cel.ft %x axes [0, 1] : !image
  %1 = cel.mul %h, %0 : !image
  %2 = cel.ift %1 axes [0, 1] : !image
  %3 = cel.sub %2, %d : !image
  %4 = cel.dot %3, %3 : !image
  return %4 : tensor<f32>
}

// CHECK-LABEL: func @spectrum_has_another_user
// CHECK-NOT: cel.ift
func.func @spectrum_has_another_user(%x: !image {cel.variable = "x"}, %d: !image)
    -> (tensor<f32>, !image) {
  %0 = cel.ft %x axes [0, 1] : !image
  %1 = cel.sub %0, %d : !image
  %2 = cel.dot %1, %1 : !image
  return %2, %0 : tensor<f32>, !image
}

// CHECK-LABEL: func @no_norm
// CHECK-NOT: cel.ift
func.func @no_norm(%x: !image {cel.variable = "x"}, %d: !image) -> tensor<f32> {
  %0 = cel.ft %x axes [0, 1] : !image
  %1 = cel.sub %0, %d : !image
  %2 = cel.dot %1, %d : !image
  return %2 : tensor<f32>
}
