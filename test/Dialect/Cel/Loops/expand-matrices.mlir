// RUN: cel-opt %s --cel-expand-matrices | cel-opt | FileCheck %s \
// RUN:   --implicit-check-not=cel.inverse --implicit-check-not=cel.eigenv

// CHECK-LABEL: func @small
// CHECK-NOT: cel.iterate
// CHECK: return {{.*}} : tensor<9x2x2xf32>
func.func @small(%a: tensor<9x2x2xf32>) -> tensor<9x2x2xf32> {
  %0 = cel.inverse %a : tensor<9x2x2xf32> -> tensor<9x2x2xf32>
  return %0 : tensor<9x2x2xf32>
}

// CHECK-LABEL: func @sweeps
// CHECK: cel.iterate
// CHECK: cel.converges
func.func @sweeps(%a: tensor<9x4x4xf32>) -> tensor<9x4xf32> {
  %0 = cel.eigenvalues %a : tensor<9x4x4xf32> -> tensor<9x4xf32>
  return %0 : tensor<9x4xf32>
}
