// RUN: split-file %s %t
// RUN: cel-opt %t/lasso.mlir --cel-build-solver | cel-opt | FileCheck %s --check-prefix=LASSO
// RUN: cel-opt %t/lasso.mlir --cel-build-solver=method=fista | FileCheck %s --check-prefix=FISTA
// RUN: cel-opt %t/lasso.mlir --cel-build-solver=method=lbfgs | FileCheck %s --check-prefix=WHOLE
// RUN: cel-opt %t/ridge.mlir --cel-build-solver | cel-opt | FileCheck %s --check-prefix=RIDGE
// RUN: cel-opt %t/ridge.mlir --cel-build-solver=prox=true | FileCheck %s --check-prefix=PROX
// RUN: cel-opt %t/batch.mlir --cel-build-solver | cel-opt | FileCheck %s --check-prefix=BATCH
// RUN: cel-opt %t/batch.mlir --cel-build-solver=distributed=true | FileCheck %s --check-prefix=RANKS
// RUN: cel-opt %t/batch.mlir --cel-build-solver=method=gauss-newton | FileCheck %s --check-prefix=NORMAL
// RUN: cel-opt %t/single.mlir --cel-build-solver | FileCheck %s --check-prefix=SINGLE

// LASSO: cel.solver = {diagonal = @diagonal, duals = 1 : i64, fallback = "lbfgs", method = "proximal", penalty = @penalty, quadratic, separable, smooth = @smooth, variables = 1 : i64, whole = @whole}
// LASSO: module @whole
// LASSO: cel.abs
// LASSO: module @smooth
// LASSO-NOT: cel.abs
// LASSO: module @penalty
// LASSO: "cel.dual.0.0"
// LASSO: module @diagonal
// LASSO-NOT: module

// A method that is asked for has no fallback.
// FISTA: duals = 1 : i64, method = "fista", penalty = @penalty

// The smooth part is quadratic, but the whole is not.
// WHOLE: cel.solver = {method = "lbfgs", variables = 1 : i64, whole = @whole}

// RIDGE: cel.solver = {diagonal = @diagonal, fallback = "lbfgs", method = "cg", quadratic, variables = 1 : i64, whole = @whole}
// PROX: cel.solver = {diagonal = @diagonal, method = "fista", quadratic,

// BATCH: cel.solver = {fit = @fit, method = "lm", problems = array<i64: 5, 3>, step = @step, variables = 1 : i64, whole = @whole}
// RANKS: cel.solver = {diagonal = @diagonal, method = "lbfgs", variables
// NORMAL: cel.solver = {diagonal = @diagonal, method = "gauss-newton", normal = @normal, variables
// SINGLE: cel.solver = {diagonal = @diagonal, fallback = "lbfgs", fit = @fit, method = "lm", step = @step, variables

// RUN: not cel-opt %t/ridge.mlir --cel-build-solver=method=newton 2>&1 | FileCheck %s --check-prefix=NAME
// NAME: error: the method is one of 'lbfgs', 'cg', 'fista', 'primal-dual', 'lm', 'gauss-newton', not 'newton'
// RUN: not cel-opt %t/lasso.mlir --cel-build-solver=method=cg 2>&1 | FileCheck %s --check-prefix=CG
// RUN: not cel-opt %t/batch.mlir --cel-build-solver=method=cg 2>&1 | FileCheck %s --check-prefix=CG
// CG: error: conjugate gradients need a quadratic objective
// RUN: not cel-opt %t/lasso.mlir --cel-build-solver=method=gauss-newton 2>&1 | FileCheck %s --check-prefix=SQUARES
// SQUARES: error: the method 'gauss-newton' needs a weighted sum of squares
// RUN: not cel-opt %t/lasso.mlir --cel-build-solver=method=lm 2>&1 | FileCheck %s --check-prefix=SMALL
// SMALL: error: the method 'lm' needs a smooth sum of independent problems
// RUN: not cel-opt %t/batch.mlir --cel-build-solver='method=lm distributed=true' 2>&1 | FileCheck %s --check-prefix=ALONE
// ALONE: error: the method 'lm' runs in one process
// RUN: not cel-opt %t/ridge.mlir --cel-build-solver='method=cg prox=true' 2>&1 | FileCheck %s --check-prefix=NOPROX
// NOPROX: error: prox needs the method 'fista', not 'cg'
// RUN: not cel-opt %t/lasso.mlir --cel-build-solver=prox=true 2>&1 | FileCheck %s --check-prefix=TWO
// TWO: error: a proximal map needs FISTA, and an objective with no exact absolute value

// RUN: cel-opt %t/attributes.mlir --cel-link-solver --split-input-file --verify-diagnostics

//--- lasso.mlir
func.func @f(%x: tensor<4xf32> {cel.variable = "x"}, %y: tensor<4xf32> {cel.parameter = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.sub %x, %y : tensor<4xf32>
  %fit = cel.dot %r, %r : tensor<4xf32>
  %a = cel.abs %x : tensor<4xf32>
  %l1 = cel.reduce %a axes [0] : tensor<4xf32> -> tensor<f32>
  %f = cel.add %fit, %l1 : tensor<f32>
  return %f : tensor<f32>
}

//--- ridge.mlir
func.func @f(%x: tensor<4xf32> {cel.variable = "x"}, %y: tensor<4xf32> {cel.parameter = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.sub %x, %y : tensor<4xf32>
  %f = cel.dot %r, %r : tensor<4xf32>
  return %f : tensor<f32>
}

//--- batch.mlir
func.func @f(%x: tensor<5x3xf32> {cel.variable = "x"}, %y: tensor<5x3xf32> {cel.parameter = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %e = cel.exp %x : tensor<5x3xf32>
  %r = cel.sub %e, %y : tensor<5x3xf32>
  %f = cel.dot %r, %r : tensor<5x3xf32>
  return %f : tensor<f32>
}

//--- single.mlir
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: tensor<f32> {cel.parameter = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %e = cel.exp %x : tensor<f32>
  %r = cel.sub %e, %y : tensor<f32>
  %f = cel.dot %r, %r : tensor<f32>
  return %f : tensor<f32>
}

//--- attributes.mlir
// expected-error @+1 {{cel.solver has the invalid entry whole = @missing}}
module attributes {cel.solver = {method = "lbfgs", variables = 1, whole = @missing}} {}

// -----

// expected-error @+1 {{cel.solver has the invalid entry method = "newton"}}
module attributes {cel.solver = {method = "newton", variables = 1, whole = @whole}} {
  module @whole {}
}

// -----

// expected-error @+1 {{cel.solver with the method 'lm' needs entry fit}}
module attributes {cel.solver = {method = "lm", variables = 1, whole = @whole}} {
  module @whole {}
}

// -----

// expected-error @+1 {{cel.solver with the method 'cg' takes no entry normal}}
module attributes {cel.solver = {method = "cg", normal = @whole, variables = 1, whole = @whole}} {
  module @whole {}
}
