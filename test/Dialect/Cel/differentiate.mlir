// RUN: cel-opt %s --split-input-file --verify-diagnostics --cel-differentiate | FileCheck %s
!line = tensor<8xf64>

// A parameter has no differential, exp reuses its result, and a square gives one term.
// CHECK-LABEL: func @product
// CHECK: %[[Y:.*]] = cel.exp
// CHECK: %[[F:.*]] = cel.dot %[[Y]], %[[Y]]
// CHECK-NEXT: %[[DX:.*]] = cel.differential %arg0
// CHECK-NEXT: %[[DP:.*]] = cel.mul %[[DX]], %arg1
// CHECK-NEXT: %[[DY:.*]] = cel.mul %[[DP]], %[[Y]]
// CHECK-NEXT: %[[DOT:.*]] = cel.dot %[[DY]], %[[Y]]
// CHECK-NEXT: %[[TWO:.*]] = cel.constant 2.0
// CHECK-NEXT: %[[DF:.*]] = cel.mul %[[DOT]], %[[TWO]]
// CHECK-NEXT: return %[[F]], %[[DF]]
func.func @product(%x: !line {cel.variable = "x"}, %w: !line {cel.parameter = "w"})
    -> tensor<f64> attributes {cel.objective} {
  %0 = cel.mul %w, %x : !line
  %1 = cel.exp %0 : !line
  %2 = cel.dot %1, %1 : !line
  return %2 : tensor<f64>
}

// CHECK-LABEL: func @no_objective
// CHECK-NEXT: return %arg0 :
func.func @no_objective(%x: !line {cel.variable = "x"}) -> !line {
  return %x : !line
}

// -----

func.func @unexpanded(%x: tensor<f64> {cel.variable = "x"}) -> tensor<f64>
    attributes {cel.objective} {
  // expected-error @+2 {{has no derivative rule; run --cel-expand first}}
  %line = cel.reshape %x : tensor<f64> -> tensor<1xf64>
  %0 = cel.concat %line axis 0 : tensor<1xf64> -> tensor<1xf64>
  %1 = cel.reshape %0 : tensor<1xf64> -> tensor<f64>
  return %1 : tensor<f64>
}

// -----

// expected-error @+1 {{expected one block that takes real or complex variables to a real scalar}}
func.func @no_field(%x: f64 {cel.variable = "x"}) -> f64 attributes {cel.objective} {
  return %x : f64
}
