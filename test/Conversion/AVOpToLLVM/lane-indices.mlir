// RUN: cel-opt %s --cel-pipeline="cores=1 vector-bits=256" | FileCheck %s

// The eight samples' addresses go through the stack, with no clamp for each.
// CHECK-LABEL: llvm.func internal @map(
// CHECK: llvm.store volatile %{{.*}} : vector<8xi32>
// CHECK-NOT: llvm.intr.umin
// CHECK-COUNT-8: llvm.load volatile %{{.*}} -> i32
// CHECK-NOT: llvm.intr.umin
// CHECK-COUNT-8: llvm.load %{{.*}} -> vector<2xf32>
func.func @linear(%x: tensor<100xf32> {cel.variable = "x"},
                  %at: tensor<64xi32> {cel.parameter = "at"},
                  %by: tensor<64xf32> {cel.parameter = "by"}) -> tensor<64xf32> {
  %0 = cel.interpolate %x at (%at) plus (%by) batch []
      kernels [dense<[[1.0, -1.0], [0.0, 1.0]]> : tensor<2x2xf64>]
      : (tensor<100xf32>, tensor<64xi32>, tensor<64xf32>) -> tensor<64xf32>
  return %0 : tensor<64xf32>
}
