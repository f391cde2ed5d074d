// RUN: cel-opt %s --split-input-file --verify-diagnostics

func.func @negative_steps(%u: tensor<f64>) {
  // expected-error @below {{has -1 steps; expected 0 to 2147483647}}
  %0 = cel.iterate -1 states(%u : tensor<f64>) -> tensor<f64> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x : tensor<f64>
  }
  return
}

// -----

func.func @no_checkpoints(%u: tensor<f64>) {
  // expected-error @below {{has a budget of 0; expected a positive one}}
  %0 = cel.iterate 3 checkpoints 0 states(%u : tensor<f64>) -> tensor<f64> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x : tensor<f64>
  }
  return
}

// -----

func.func @short_input(%w: tensor<2xf64>) {
  // expected-error @below {{expected a first axis of extent 3}}
  %0 = cel.iterate 3 inputs(%w : tensor<2xf64>) -> tensor<3xf64> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x : tensor<f64>
  }
  return
}

// -----

func.func @state_changes_type(%u: tensor<f64>) {
  // expected-error @below {{expected its states, and then any outputs}}
  %0 = cel.iterate 3 states(%u : tensor<f64>) -> tensor<f32> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x : tensor<f64>
  }
  return
}

// -----

func.func @missing_argument(%u: tensor<f64>) {
  // expected-error @below {{has a body that takes ('tensor<f64>'); expected ('tensor<f64>', 'tensor<f64>')}}
  %0 = cel.iterate 3 states(%u : tensor<f64>) captures(%u : tensor<f64>) -> tensor<f64> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x : tensor<f64>
  }
  return
}

// -----

func.func @extra_yield(%u: tensor<f64>) {
  // expected-error @below {{has a body that yields ('tensor<f64>', 'tensor<f64>'); expected ('tensor<f64>')}}
  %0 = cel.iterate 3 states(%u : tensor<f64>) -> tensor<f64> {
  ^bb0(%x: tensor<f64>):
    cel.yield %x, %x : tensor<f64>, tensor<f64>
  }
  return
}

// -----

func.func @foreign_op(%u: tensor<f64>) {
  %0 = cel.iterate 3 states(%u : tensor<f64>) -> tensor<f64> {
  ^bb0(%x: tensor<f64>):
    // expected-error @below {{is in a loop; expected only cel ops}}
    %y = arith.negf %x : tensor<f64>
    cel.yield %y : tensor<f64>
  }
  return
}
