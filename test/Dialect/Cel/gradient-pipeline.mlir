// RUN: cel-opt %s --split-input-file --cel-gradient-pipeline | FileCheck %s

// A module that is already a stream passes through untouched.
// RUN: cel-opt %S/../../Integration/stream.mlir -o %t
// RUN: cel-opt %t --cel-gradient-pipeline | diff - %t

// The paper's example: the gradient of norm2(ft(x + iy)) is 2x and 2y.
// CHECK-LABEL: func @collapses
// CHECK-SAME: (%[[X:.*]]: tensor<16x16xf64> {{.*}}, %[[Y:.*]]: tensor<16x16xf64>
// CHECK-NOT: {{cel.i?ft|cel.objective}}
// CHECK: %[[TWO:.*]] = cel.constant 2.0
// CHECK-NEXT: %[[DX:.*]] = cel.mul %[[X]], %[[TWO]]
// CHECK-NEXT: %[[DY:.*]] = cel.mul %[[Y]], %[[TWO]]
// CHECK-NEXT: return %{{.*}}, %[[DX]], %[[DY]]
!real = tensor<16x16xf64>
!image = tensor<16x16xcomplex<f64>>
func.func @collapses(%x: !real {cel.variable = "x"}, %y: !real {cel.variable = "y"})
    -> tensor<f64> attributes {cel.objective} {
  %z = cel.complex %x, %y : !real
  %k = cel.ft %z axes [0, 1] : !image
  %f = cel.dot %k, %k : !image
  return %f : tensor<f64>
}

// -----

// Undersampled, it keeps one transform each way, and one residual feeds both
// the value and the adjoint.
// CHECK-LABEL: func @undersampled
// CHECK-NOT: {{cel.i?ft}}
// CHECK: cel.ft %{{.*}} axes [0, 1]
// CHECK-NOT: {{cel.i?ft}}
// CHECK: %[[R:.*]] = cel.project
// CHECK-NEXT: cel.dot %[[R]], %[[R]]
// CHECK-NOT: {{cel.i?ft}}
// CHECK: cel.ift %[[R]] axes [0, 1]
// CHECK-NOT: {{cel.i?ft}}
// CHECK: return {{.*}} : tensor<f64>, tensor<16x16xcomplex<f32>>
!image = tensor<16x16xcomplex<f32>>
func.func @undersampled(%x: !image {cel.variable = "x"},
                        %mask: tensor<16x16xi1> {cel.parameter = "mask"},
                        %data: !image {cel.parameter = "data"})
    -> tensor<f32> attributes {cel.objective} {
  %k = cel.ft %x axes [0, 1] : !image
  %e = cel.sub %k, %data : !image
  %r = cel.project %mask, %e : !image
  %f = cel.dot %r, %r : !image
  return %f : tensor<f32>
}

// -----

// The readout transform moves onto the data. The adjoint reuses the sine and
// cosine, and multiplies plainly.
// CHECK-LABEL: func @phase_contrast
// CHECK-COUNT-1: cel.cos
// CHECK-COUNT-1: cel.sin
// CHECK: cel.ft %{{.*}} axes [2, 3] :
// CHECK: cel.ift %arg5 axes [4] :
// CHECK-NOT: {{cel.(ft|cos|sin|strong_mul|transpose)}}
// CHECK: cel.ift %{{.*}} axes [2, 3] :
// CHECK-NOT: {{cel.(i?ft|cos|sin|strong_mul|transpose)}}
!volume = tensor<5x6x7xcomplex<f32>>
!images = tensor<4x5x6x7xcomplex<f32>>
!coils = tensor<4x8x5x6x7xcomplex<f32>>
func.func @phase_contrast(%rho: !volume {cel.variable = "rho"},
    %v: tensor<3x5x6x7xf32> {cel.variable = "v"},
    %moments: tensor<4x3xf32> {cel.parameter = "moments"},
    %sens: tensor<8x5x6x7xcomplex<f32>> {cel.parameter = "sens"},
    %mask: tensor<4x1x5x6x1xi1> {cel.parameter = "mask"},
    %data: !coils {cel.parameter = "data"})
    -> tensor<f32> attributes {cel.objective} {
  %0 = cel.contract %moments axes [1], %v axes [0]
      : tensor<4x3xf32>, tensor<3x5x6x7xf32> -> tensor<4x5x6x7xf32>
  %1 = cel.convert %0 : tensor<4x5x6x7xf32> -> !images
  %i = cel.constant 0.0 imag 1.0 : !images
  %2 = cel.mul %i, %1 : !images
  %3 = cel.exp %2 : !images
  %4 = cel.broadcast %rho axes [1, 2, 3] : !volume -> !images
  %5 = cel.mul %4, %3 : !images
  %6 = cel.reshape %5 : !images -> tensor<4x1x5x6x7xcomplex<f32>>
  %7 = cel.broadcast %6 axes [0, 1, 2, 3, 4] : tensor<4x1x5x6x7xcomplex<f32>> -> !coils
  %8 = cel.broadcast %sens axes [1, 2, 3, 4] : tensor<8x5x6x7xcomplex<f32>> -> !coils
  %9 = cel.mul %8, %7 : !coils
  %k = cel.ft %9 axes [2, 3, 4] : !coils
  %m = cel.broadcast %mask axes [0, 1, 2, 3, 4] : tensor<4x1x5x6x1xi1> -> tensor<4x8x5x6x7xi1>
  %p = cel.project %m, %k : !coils
  %r = cel.sub %p, %data : !coils
  %f = cel.dot %r, %r : !coils
  return %f : tensor<f32>
}

// -----

// Smoothed total variation takes one root and one division.
// CHECK-LABEL: func @total_variation
// CHECK: cel.sqrt
// CHECK-NOT: {{cel.(sqrt|abs)}}
// CHECK: cel.div
// CHECK-NOT: {{cel.(div|sqrt|abs)}}
!real = tensor<8x9xf32>
!image = tensor<8x9xcomplex<f32>>
!z = tensor<complex<f32>>
func.func @total_variation(%x: !image {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %d:2 = cel.stencil_zip %x, %x, %x offsets [[0, 0], [1, 0], [0, 1]]
      boundaries ["periodic", "periodic"] : !image, !image, !image -> !image, !image {
  ^bb0(%here: !z, %below: !z, %right: !z):
    %0 = cel.sub %below, %here : !z
    %1 = cel.sub %right, %here : !z
    cel.yield %0, %1 : !z, !z
  }
  %two = cel.constant 2.0 : !real
  %eps = cel.constant 1.0e-6 : !real
  %0 = cel.abs %d#0 : !image
  %1 = cel.abs %d#1 : !image
  %2 = cel.pow %0, %two : !real
  %3 = cel.pow %1, %two : !real
  %4 = cel.add %2, %3 : !real
  %5 = cel.add %4, %eps : !real
  %6 = cel.sqrt %5 : !real
  %f = cel.reduce %6 axes [0, 1] : !real -> tensor<f32>
  return %f : tensor<f32>
}

// -----

// Each gradient has the precision of its variable.
// CHECK-LABEL: func @mixed_precision
// CHECK: return {{.*}} : tensor<f64>, tensor<4xf32>
func.func @mixed_precision(%x: tensor<4xf32> {cel.variable = "x"})
    -> tensor<f64> attributes {cel.objective} {
  %z = cel.convert %x : tensor<4xf32> -> tensor<4xcomplex<f64>>
  %f = cel.dot %z, %z : tensor<4xcomplex<f64>>
  return %f : tensor<f64>
}
