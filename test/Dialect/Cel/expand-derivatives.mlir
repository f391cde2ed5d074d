// RUN: cel-opt %s --split-input-file --verify-diagnostics --canonicalize --cel-expand-derivatives | FileCheck %s
!line = tensor<8xf64>

// CHECK-LABEL: func @forward
// CHECK: %[[SLOPE:.*]] = cel.cos %arg0
// CHECK-NEXT: %[[T:.*]] = cel.mul %arg1, %[[SLOPE]]
// CHECK-NEXT: return %[[T]]
func.func @forward(%x: !line, %v: !line) -> !line {
  %y = cel.sin %x : !line
  %t = cel.jvp %y wrt %x along %v : !line wrt !line
  return %t : !line
}

// CHECK-LABEL: func @adjoint
// CHECK-NOT: cel.differential
// CHECK: %[[G:.*]] = cel.pad %arg1 starts [1] strides [2]
// CHECK-NEXT: return %[[G]]
func.func @adjoint(%x: !line, %u: tensor<4xf64>) -> !line {
  %y = cel.slice %x starts [1] strides [2] : !line -> tensor<4xf64>
  %g = cel.vjp linear %y wrt %x along %u : tensor<4xf64> wrt !line
  return %g : !line
}

// The negations would cancel, but for the watch between them.
// CHECK-LABEL: func @watched
// CHECK-NOT: cel.watch
// CHECK: %[[T:.*]] = cel.neg %arg1
// CHECK-NEXT: return %[[T]]
func.func @watched(%x: !line, %v: !line) -> !line {
  %n = cel.neg %x : !line
  %w = cel.watch %n : !line
  %y = cel.neg %w : !line
  %t = cel.jvp %y wrt %w along %v : !line wrt !line
  return %t : !line
}

// CHECK-LABEL: func @unrelated
// CHECK-NEXT: %[[ZERO:.*]] = cel.constant 0.0
// CHECK-NEXT: return %[[ZERO]]
func.func @unrelated(%x: !line, %y: !line) -> !line {
  %t = cel.jvp %y wrt %x along %x : !line wrt !line
  return %t : !line
}

// -----

func.func @nonlinear(%x: tensor<f64>) -> tensor<f64> {
  // expected-error @+1 {{adjoint needs a linear expression, but 'mul' here is nonlinear}}
  %y = cel.mul %x, %x : tensor<f64>
  // expected-note @+1 {{the adjoint is taken here}}
  %g = cel.vjp linear %y wrt %x along %x : tensor<f64> wrt tensor<f64>
  return %g : tensor<f64>
}

// -----

func.func @unwatched(%x: tensor<f64>) -> tensor<f64> {
  %y = cel.neg %x : tensor<f64>
  // expected-error @+1 {{is taken in a computed field; expected an argument or a cel.watch}}
  %t = cel.jvp %y wrt %y along %x : tensor<f64> wrt tensor<f64>
  return %t : tensor<f64>
}

// -----

func.func @twice(%x: tensor<f64>) -> tensor<f64> {
  // expected-error @+1 {{names an input twice}}
  %t = cel.jvp %x wrt %x, %x along %x, %x : tensor<f64> wrt tensor<f64>, tensor<f64>
  return %t : tensor<f64>
}
