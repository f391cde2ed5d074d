// RUN: cel-opt %s --split-input-file --verify-diagnostics

func.func @c1(%x: tensor<9xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{needs 1 to 4 kernels, and as many positions and fractions}}
  %y = cel.interpolate %x at (%p) plus (%t) batch [] kernels []
      : (tensor<9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @c2(%x: tensor<9xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{has a kernel of shape [33, 1]; expected 1 to 32 rows}}
  %y = cel.interpolate %x at (%p) plus (%t) batch [] kernels [dense<1.0> : tensor<33x1xf64>]
      : (tensor<9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @c3(%x: tensor<9xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{has batch [0]; expected increasing axes from 0 to below 0}}
  %y = cel.interpolate %x at (%p) plus (%t) batch [0] kernels [dense<1.0> : tensor<1x1xf64>]
      : (tensor<9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----

func.func @c4(%x: tensor<2x9xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{needs the same leading axes before its grid and its samples}}
  %y = cel.interpolate %x at (%p) plus (%t) batch [] kernels [dense<1.0> : tensor<1x1xf64>]
      : (tensor<2x9xf32>, tensor<5xi32>, tensor<5xf32>) -> tensor<3x5xf32>
  return
}

// -----

func.func @c5(%y: tensor<5xf32>, %p: tensor<5xi32>, %t: tensor<5xf64>) {
  // expected-error @+1 {{and fractions of type 'tensor<5xf32>'}}
  %x = cel.spread %y at (%p) plus (%t) batch [] kernels [dense<1.0> : tensor<1x1xf64>]
      : (tensor<5xf32>, tensor<5xi32>, tensor<5xf64>) -> tensor<9xf32>
  return
}

// -----

func.func @c6(%y: tensor<5xf32>, %p: tensor<5xi32>, %t: tensor<5xf32>) {
  // expected-error @+1 {{and starts of type 'tensor<10xi32>'}}
  %x = cel.spread %y at (%p, %p) plus (%t, %t) sorted %p batch []
      kernels [dense<1.0> : tensor<1x1xf64>, dense<1.0> : tensor<1x1xf64>]
      : (tensor<5xf32>, tensor<5xi32>, tensor<5xi32>, tensor<5xf32>, tensor<5xf32>, tensor<5xi32>)
      -> tensor<9x9xf32>
  return
}
