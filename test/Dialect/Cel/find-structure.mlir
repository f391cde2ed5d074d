// RUN: cel-opt %s --split-input-file --cel-find-structure --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func @fit
// CHECK-SAME: cel.structure = ["quadratic", "least_squares", "residuals", "independent", "batched", "scored"]
func.func @fit(%x: tensor<4xf32> {cel.variable = "x"}, %b: tensor<4xf32> {cel.parameter = "b"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.sub %x, %b : tensor<4xf32>
  %f = cel.dot %r, %r : tensor<4xf32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @square_of_a_square
// CHECK-SAME: cel.structure = ["least_squares", "residuals", "independent", "batched", "scored"]
func.func @square_of_a_square(%x: tensor<4xf32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.mul %x, %x : tensor<4xf32>
  %f = cel.dot %r, %r : tensor<4xf32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @bilinear
// CHECK-SAME: cel.structure = ["quadratic", "independent", "batched"]
func.func @bilinear(%x: tensor<4xf32> {cel.variable = "x"}, %y: tensor<4xf32> {cel.variable = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %f = cel.dot %x, %y : tensor<4xf32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @weighted_l1
// CHECK-SAME: cel.structure = ["penalty", "separable", "quadratic"]
func.func @weighted_l1(%x: tensor<4xf32> {cel.variable = "x"}, %w: tensor<4xf32> {cel.parameter = "w"})
    -> tensor<f32> attributes {cel.objective} {
  %a = cel.abs %x : tensor<4xf32>
  %f = cel.dot %a, %w : tensor<4xf32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @weight_is_a_variable
// CHECK-SAME: cel.structure = ["independent", "batched"]
func.func @weight_is_a_variable(%x: tensor<4xf32> {cel.variable = "x"}, %w: tensor<4xf32> {cel.variable = "w"})
    -> tensor<f32> attributes {cel.objective} {
  %a = cel.abs %x : tensor<4xf32>
  %f = cel.dot %a, %w : tensor<4xf32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @abs_of_a_curve
// CHECK-SAME: cel.structure = ["independent"]
func.func @abs_of_a_curve(%x: tensor<f32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %s = cel.sin %x : tensor<f32>
  %f = cel.abs %s : tensor<f32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @groups
// CHECK-SAME: cel.structure = ["penalty", "quadratic"]
func.func @groups(%x: tensor<2x4xf32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %q = cel.mul %x, %x : tensor<2x4xf32>
  %s = cel.reduce %q axes [0] : tensor<2x4xf32> -> tensor<4xf32>
  %l = cel.sqrt %s : tensor<4xf32>
  %f = cel.reduce %l axes [0] : tensor<4xf32> -> tensor<f32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @smoothed_length
// CHECK-SAME: cel.structure = ["independent", "batched"]
func.func @smoothed_length(%x: tensor<4xf32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %q = cel.mul %x, %x : tensor<4xf32>
  %e = cel.constant 1.0e-4 : tensor<4xf32>
  %s = cel.add %q, %e : tensor<4xf32>
  %l = cel.sqrt %s : tensor<4xf32>
  %f = cel.reduce %l axes [0] : tensor<4xf32> -> tensor<f32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @overlapping_groups
// CHECK-SAME: cel.structure = ["independent"]
func.func @overlapping_groups(%x: tensor<4xf32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %q = cel.mul %x, %x : tensor<4xf32>
  %r = cel.roll %q shifts [1] : tensor<4xf32>
  %s = cel.add %q, %r : tensor<4xf32>
  %l = cel.sqrt %s : tensor<4xf32>
  %f = cel.reduce %l axes [0] : tensor<4xf32> -> tensor<f32>
  return %f : tensor<f32>
}

// -----

// CHECK-LABEL: func @lone_norm
// CHECK-SAME: cel.structure = ["independent"]
func.func @lone_norm(%x: tensor<4xf32> {cel.variable = "x"})
    -> tensor<f32> attributes {cel.objective} {
  %q = cel.dot %x, %x : tensor<4xf32>
  %f = cel.sqrt %q : tensor<f32>
  return %f : tensor<f32>
}

// -----

// expected-error @below {{the model is no objective; expected cel.objective}}
func.func @field(%x: tensor<4xf32> {cel.variable = "x"}) -> tensor<4xf32> {
  return %x : tensor<4xf32>
}
