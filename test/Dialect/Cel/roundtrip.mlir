// RUN: cel-opt %s | cel-opt | FileCheck %s

// CHECK-LABEL: func @transform
// CHECK: cel.constant 0.000000e+00 imag 1.000000e+00
// CHECK: cel.ft %{{.*}} axes [0, 1] centered
// CHECK: cel.dot
func.func @transform(%x: tensor<4x8xcomplex<f32>> {cel.variable = "x"}) -> tensor<f32> {
  %i = cel.constant 0.0 imag 1.0 : tensor<4x8xcomplex<f32>>
  %0 = cel.ft %x axes [0, 1] centered : tensor<4x8xcomplex<f32>>
  %1 = cel.dot %0, %i : tensor<4x8xcomplex<f32>>
  return %1 : tensor<f32>
}
