// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-smooth --canonicalize | FileCheck %s --check-prefix=SMOOTH
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-penalty | cel-opt --cel-check-model | FileCheck %s --check-prefix=PENALTY
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-diagonal --canonicalize | FileCheck %s --check-prefix=DIAGONAL
// RUN: not cel-opt %s --cel-extract-penalty 2>&1 | FileCheck %s --check-prefix=EARLY
// RUN: not cel-opt %s --cel-find-structure --cel-extract-smooth --cel-find-structure --cel-extract-penalty 2>&1 | FileCheck %s --check-prefix=NONE

// SMOOTH: attributes {cel.objective}
// SMOOTH-NOT: cel.abs
// SMOOTH: %[[FIT:.*]] = cel.dot
// SMOOTH-NEXT: return %[[FIT]]

// PENALTY: "cel.momentum"{{.*}}"cel.reach"{{.*}}"cel.shift"{{.*}}"cel.step.0"
// PENALTY-SAME: tensor<3xf32> {cel.variable = "cel.dual.0.0"}
// PENALTY-SAME: tensor<3xf32> {cel.variable = "cel.previous.0.0"}
// PENALTY-SAME: tensor<f64>, tensor<4xf32>, tensor<3xf32>) {
// PENALTY: cel.slice
// PENALTY: cel.where
// PENALTY: cel.pad

// DIAGONAL: func @model(%{{.*}}, %[[W:[a-z0-9]*]]: {{.*}}) -> tensor<4xf32> {
// DIAGONAL: %[[SQUARE:.*]] = cel.mul %[[W]], %[[W]]
// DIAGONAL: %[[TWO:.*]] = cel.mul %[[SQUARE]],
// DIAGONAL-NEXT: return %[[TWO]]

// EARLY: run --cel-find-structure
// NONE: the objective has no penalty
func.func @model(%x: tensor<4xf32> {cel.variable = "x"}, %w: tensor<4xf32> {cel.parameter = "w"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.mul %x, %w : tensor<4xf32>
  %fit = cel.dot %r, %r : tensor<4xf32>
  %u = cel.slice %x starts [1] strides [1] : tensor<4xf32> -> tensor<3xf32>
  %a = cel.abs %u : tensor<3xf32>
  %l1 = cel.reduce %a axes [0] : tensor<3xf32> -> tensor<f32>
  %f = cel.add %fit, %l1 : tensor<f32>
  return %f : tensor<f32>
}
