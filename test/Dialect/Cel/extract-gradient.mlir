// RUN: cel-opt %s --split-input-file --verify-diagnostics --cel-extract-gradient --canonicalize \
// RUN:   | FileCheck %s
!line = tensor<8xcomplex<f64>>

// Two dots with one left side merge before the transform is popped. A variable
// that df does not mention has the gradient 0.
// CHECK-LABEL: func @merged
// CHECK-NOT: cel.objective
// CHECK-NEXT: %[[SUM:.*]] = cel.add
// CHECK-NEXT: %[[DX:.*]] = cel.ift %[[SUM]]
// CHECK-NEXT: %[[DF:.*]] = cel.constant 0.0
// CHECK-NEXT: return %arg1, %[[DX]], %[[DF]]
func.func @merged(%x: !line {cel.variable = "x"}, %f: tensor<f64> {cel.variable = "f"},
                  %a: !line, %b: !line) -> (tensor<f64>, tensor<f64>)
    attributes {cel.objective} {
  %dx = cel.differential %x : !line
  %0 = cel.ft %dx axes [0] : !line
  %1 = cel.dot %0, %a : !line
  %2 = cel.dot %b, %0 : !line
  %df = cel.add %1, %2 : tensor<f64>
  return %f, %df : tensor<f64>, tensor<f64>
}

// Only the product under the mask needs to be strong.
// CHECK-LABEL: func @masked
// CHECK: cel.mul
// CHECK-NEXT: cel.project
// CHECK-NEXT: cel.strong_mul
func.func @masked(%x: tensor<f64> {cel.variable = "x"}, %w: tensor<f64>, %m: tensor<i1>)
    -> (tensor<f64>, tensor<f64>) attributes {cel.objective} {
  %dx = cel.differential %x : tensor<f64>
  %0 = cel.mul %dx, %w : tensor<f64>
  %1 = cel.project %m, %0 : tensor<f64>
  %2 = cel.mul %1, %w : tensor<f64>
  %df = cel.mul %2, %w : tensor<f64>
  return %x, %df : tensor<f64>, tensor<f64>
}

// -----

func.func @quadratic(%x: tensor<f64> {cel.variable = "x"}) -> (tensor<f64>, tensor<f64>)
    attributes {cel.objective} {
  %dx = cel.differential %x : tensor<f64>
  // expected-error @+1 {{is not linear in the differentials}}
  %df = cel.mul %dx, %dx : tensor<f64>
  return %x, %df : tensor<f64>, tensor<f64>
}

// -----

// expected-error @+1 {{to the real scalars f and df}}
func.func @not_differentiated(%x: tensor<f64> {cel.variable = "x"}) -> tensor<f64>
    attributes {cel.objective} {
  return %x : tensor<f64>
}

// -----

// Each mask drops whole lines, but a transform over both axes fills them in.
// CHECK-LABEL: func @two_masks
// CHECK: cel.ift
// CHECK-NEXT: cel.mul
!image = tensor<4x4xcomplex<f64>>
func.func @two_masks(%x: !image {cel.variable = "x"}, %w: !image, %m: tensor<4xi1>)
    -> (tensor<f64>, tensor<f64>) attributes {cel.objective} {
  %dx = cel.differential %x : !image
  %rows = cel.broadcast %m axes [0] : tensor<4xi1> -> tensor<4x4xi1>
  %columns = cel.broadcast %m axes [1] : tensor<4xi1> -> tensor<4x4xi1>
  %conj = cel.conj %w : !image
  %0 = cel.mul %dx, %conj : !image
  %1 = cel.ft %0 axes [0, 1] : !image
  %2 = cel.project %rows, %1 : !image
  %3 = cel.project %columns, %2 : !image
  %df = cel.dot %3, %w : !image
  %f = cel.dot %x, %x : !image
  return %f, %df : tensor<f64>, tensor<f64>
}
