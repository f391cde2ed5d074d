// RUN: cel-opt %s --cel-expand --cel-expand-complex | FileCheck %s
!line = tensor<8xf32>

// CHECK-LABEL: func @zero_margins
// CHECK-NEXT: cel.slice %arg0 starts [1] strides [1] : tensor<8xf32> -> tensor<7xf32>
// CHECK-NEXT: %[[RIGHT:.*]] = cel.pad %0 starts [0]
// CHECK-NEXT: %[[FAR:.*]] = cel.constant 0.0
// CHECK-NEXT: cel.sub %[[RIGHT]], %[[FAR]] : tensor<8xf32>
func.func @zero_margins(%u: !line) -> !line {
  %d = cel.stencil_zip %u, %u offsets [[1], [-8]] boundaries ["zero"] : !line, !line -> !line {
  ^bb0(%right: tensor<f32>, %far: tensor<f32>):
    %0 = cel.sub %right, %far : tensor<f32>
    cel.yield %0 : tensor<f32>
  }
  return %d : !line
}

// The body never sees a value from outside the grid.
// CHECK-LABEL: func @interior
// CHECK-NEXT: cel.slice %arg0 starts [3]
// CHECK-NEXT: cel.slice %arg0 starts [0]
// CHECK-NEXT: cel.div %0, %1 : tensor<5xf32>
// CHECK-NEXT: cel.pad %2 starts [1]
func.func @interior(%u: !line) -> !line {
  %d = cel.stencil_zip %u, %u offsets [[2], [-1]] boundaries ["interior"] : !line, !line -> !line {
  ^bb0(%right: tensor<f32>, %left: tensor<f32>):
    %0 = cel.div %right, %left : tensor<f32>
    cel.yield %0 : tensor<f32>
  }
  return %d : !line
}

// CHECK-LABEL: func @contraction_keeps_the_last_axis
// CHECK-NEXT: cel.broadcast %arg0 axes [0, 1] : tensor<4x3xf32> -> tensor<4x3x64xf32>
// CHECK-NEXT: cel.broadcast %arg1 axes [1, 2]
// CHECK-NEXT: cel.mul
// CHECK-NEXT: cel.reduce %2 axes [1]
// CHECK-NEXT: return
func.func @contraction_keeps_the_last_axis(%a: tensor<4x3xf32>, %b: tensor<3x64xf32>)
    -> tensor<4x64xf32> {
  %0 = cel.contract %a axes [1], %b axes [0] : tensor<4x3xf32>, tensor<3x64xf32> -> tensor<4x64xf32>
  return %0 : tensor<4x64xf32>
}

// CHECK-LABEL: func @joined_masks
// CHECK-NEXT: cel.pad %arg0 starts [0]
// CHECK-NEXT: cel.pad %arg0 starts [3]
// CHECK-NEXT: cel.or
func.func @joined_masks(%m: tensor<3xi1>) -> tensor<6xi1> {
  %0 = cel.concat %m, %m axis 0 : tensor<3xi1>, tensor<3xi1> -> tensor<6xi1>
  return %0 : tensor<6xi1>
}

// CHECK-LABEL: func @complex_logarithm
// CHECK: %[[SIZE:.*]] = cel.abs %arg0
// CHECK-NEXT: cel.log %[[SIZE]] : tensor<f32>
// CHECK: %[[ANGLE:.*]] = cel.angle %arg0
// CHECK-NEXT: %[[LOG:.*]] = cel.complex %{{.*}}, %[[ANGLE]]
// CHECK-NEXT: cel.exp %[[LOG]] : tensor<complex<f32>>
func.func @complex_logarithm(%z: tensor<complex<f32>>) -> tensor<complex<f32>> {
  %0 = cel.log %z : tensor<complex<f32>>
  %1 = cel.exp %0 : tensor<complex<f32>>
  return %1 : tensor<complex<f32>>
}
