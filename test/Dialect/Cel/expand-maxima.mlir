// RUN: cel-opt %s --cel-expand-maxima | FileCheck %s

// The halves of 3 elements overlap, and the other axis is left alone.
// CHECK-LABEL: func @odd
// CHECK-NEXT: cel.slice %arg0 starts [0, 0] {{.*}} -> tensor<5x2xf32>
// CHECK-NEXT: cel.slice %arg0 starts [0, 1] {{.*}} -> tensor<5x2xf32>
// CHECK-NEXT: cel.maximum
// CHECK: cel.maximum {{.*}} : tensor<5x1xf32>
// CHECK-NEXT: cel.reshape
func.func @odd(%x: tensor<5x3xf32>) -> tensor<5xf32> {
  %0 = cel.reduce_max %x axes [1] : tensor<5x3xf32> -> tensor<5xf32>
  return %0 : tensor<5xf32>
}

// CHECK-LABEL: func @sum
// CHECK-NEXT: cel.reduce %arg0
func.func @sum(%x: tensor<5x3xf32>) -> tensor<5xf32> {
  %0 = cel.reduce %x axes [1] : tensor<5x3xf32> -> tensor<5xf32>
  return %0 : tensor<5xf32>
}
