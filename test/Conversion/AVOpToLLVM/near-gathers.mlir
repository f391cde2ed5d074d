// RUN: cel-opt %s --cel-pipeline="cores=1 vector-bits=256" --split-input-file | FileCheck %s

// Every third element of three vectors.
// CHECK-LABEL: llvm.func internal @map(
// CHECK-NOT: gather
// CHECK-COUNT-3: llvm.intr.masked.load
// CHECK-NOT: gather
// CHECK: llvm.return
func.func @near(%x: tensor<96xf32> {cel.variable = "x"}) -> tensor<32xf32> {
  %0 = cel.slice %x starts [1] strides [3] : tensor<96xf32> -> tensor<32xf32>
  return %0 : tensor<32xf32>
}

// -----

// CHECK-LABEL: llvm.func internal @map(
// CHECK: llvm.intr.masked.gather
func.func @far(%x: tensor<320xf32> {cel.variable = "x"}) -> tensor<32xf32> {
  %0 = cel.slice %x starts [1] strides [10] : tensor<320xf32> -> tensor<32xf32>
  return %0 : tensor<32xf32>
}
