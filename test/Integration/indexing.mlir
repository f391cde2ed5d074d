// Positions are integers that a caller binds, and a model needs no transposed table.
//
// RUN: split-file %s %t
// RUN: cel-run %t/take.mlir --input x=1,2,3 --input p=2,0,2,-1,3 | FileCheck %s --check-prefix=TAKE
// RUN: cel-run %t/batch.mlir --input x=1,2,3,4,5,6 --input at=0.5,1,1.9,1,-0.5,7 \
// RUN:   | FileCheck %s --check-prefix=BATCH
// RUN: cel-opt %t/convolve.mlir --cel-expand | FileCheck %s --check-prefix=METHOD
// RUN: cel-run %t/convolve.mlir --input x=1,2,3,4 --input k=1,-1 | FileCheck %s --check-prefix=CONVOLVE
// RUN: cel-opt %t/contract.mlir --cel-gradient-pipeline | FileCheck %s --check-prefix=CONTRACT

//--- take.mlir
// TAKE: 19
// TAKE-NEXT: 2{{[, ]+}}0{{[, ]+}}12
func.func @f(%x: tensor<3xf32> {cel.variable = "x"}, %p: tensor<5xi64> {cel.parameter = "p"})
    -> tensor<f32> attributes {cel.objective} {
  %y = cel.take %x at %p axis 0 : tensor<3xf32>, tensor<5xi64> -> tensor<5xf32>
  %f = cel.dot %y, %y : tensor<5xf32>
  return %f : tensor<f32>
}

//--- batch.mlir
// Positions that vary from call to call, and differ for each row.
// BATCH: 1{{[, ]+}}5{{[], []+}}5{{[, ]+}}4
func.func @f(%x: tensor<2x3xf64> {cel.variable = "x"}, %at: tensor<2x3xf64> {cel.variable = "at"})
    -> tensor<2x2xf64> {
  %p = cel.to_position %at : tensor<2x3xf64> -> tensor<2x3xi32>
  %y = cel.scatter_add %x at %p axis 1 batch 1 : tensor<2x3xf64>, tensor<2x3xi32> -> tensor<2x2xf64>
  return %y : tensor<2x2xf64>
}

//--- convolve.mlir
// METHOD-COUNT-2: cel.ft
// METHOD-NOT: cel.ft
// CONVOLVE-COUNT-2: 1{{[, ]+}}1{{[, ]+}}1{{[, ]+}}1{{[, ]+}}-4
func.func @f(%x: tensor<4xf64> {cel.variable = "x"}, %k: tensor<2xf64> {cel.parameter = "k"})
    -> (tensor<5xf32>, tensor<5xf32>) {
  %0 = cel.convolve %x, %k starts [0] : tensor<4xf64>, tensor<2xf64> -> tensor<5xf64>
  %1 = cel.convolve %x, %k starts [0] method fourier : tensor<4xf64>, tensor<2xf64> -> tensor<5xf64>
  %2 = cel.convert %0 : tensor<5xf64> -> tensor<5xf32>
  %3 = cel.convert %1 : tensor<5xf64> -> tensor<5xf32>
  return %2, %3 : tensor<5xf32>, tensor<5xf32>
}

//--- contract.mlir
// CONTRACT-COUNT-2: cel.contract
// CONTRACT-NOT: cel.reduce
func.func @f(%x: tensor<4x5xf32> {cel.variable = "x"}, %a: tensor<3x4xf32> {cel.parameter = "a"})
    -> tensor<f32> attributes {cel.objective} {
  %y = cel.contract %a axes [1], %x axes [0] : tensor<3x4xf32>, tensor<4x5xf32> -> tensor<3x5xf32>
  %f = cel.dot %y, %y : tensor<3x5xf32>
  return %f : tensor<f32>
}
