// RUN: cel-opt %s --split-input-file --cel-check-model --verify-diagnostics

// expected-error @+1 {{argument 0 has no role; expected either cel.variable or cel.parameter}}
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{argument 0 has two roles}}
func.func @f(%x: tensor<f32> {cel.variable = "x", cel.parameter = "x"}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{'cel.variable' is unit; expected a string}}
func.func @f(%x: tensor<f32> {cel.variable}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{argument 1 reuses the name "x"}}
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: tensor<f32> {cel.parameter = "x"}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{argument 1 is the boolean variable "y"}}
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: tensor<4xi1> {cel.variable = "y"}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{argument 1 has type 'i32'; expected a plain tensor}}
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: i32 {cel.parameter = "y"}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{expected an i64 from 0 to 4, on a boolean parameter}}
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: tensor<4xi1> {cel.parameter = "y", cel.count = 5}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{expected an array of 2 increasing i64 below 4}}
func.func @f(%x: tensor<f32> {cel.variable = "x"}, %y: tensor<4xi1> {cel.parameter = "y", cel.count = 2, cel.positions = array<i64: 1, 4>}) -> tensor<f32> {
  return %x : tensor<f32>
}

// -----

// expected-error @+1 {{module holds 0 ops; expected one func.func}}
module {}

// -----

// expected-error @+1 {{model has 0 blocks; expected 1}}
func.func private @f()

// -----

// expected-error @+1 {{model returns nothing; expected a field}}
func.func @f() {
  return
}

// -----

func.func @f(%x: tensor<f32> {cel.variable = "x"}) -> tensor<f32> {
  // expected-error @+1 {{is in a model; expected only cel ops}}
  %0 = arith.negf %x : tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%x: tensor<f32> {cel.variable = "x"}) -> tensor<f32> {
  // expected-error @+1 {{only --cel-differentiate adds it}}
  %0 = cel.differential %x : tensor<f32>
  return %0 : tensor<f32>
}

// -----

func.func @f(%x: tensor<2xf32> {cel.parameter = "x"}) -> tensor<2xf32>
    attributes {cel.objective} {
  // expected-error @+1 {{objective returns ('tensor<2xf32>'); expected one real scalar}}
  return %x : tensor<2xf32>
}

// -----

func.func @f(%x: tensor<complex<f32>> {cel.parameter = "x"}) -> tensor<complex<f32>>
    attributes {cel.objective} {
  // expected-error @+1 {{objective returns ('tensor<complex<f32>>'); expected one real scalar}}
  return %x : tensor<complex<f32>>
}

// -----

func.func @f(%x: tensor<i1> {cel.parameter = "x"}) -> tensor<i1>
    attributes {cel.objective} {
  // expected-error @+1 {{objective returns ('tensor<i1>'); expected one real scalar}}
  return %x : tensor<i1>
}
