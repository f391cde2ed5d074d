// RUN: cel-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<0x3xf32>) {
  // expected-error @+1 {{has the empty shape [0, 3]; expected every extent to be at least 1}}
  %0 = cel.neg %x : tensor<0x3xf32>
  return
}

// -----

!huge = tensor<4294967296x4294967296xf32>
func.func @f(%x: !huge) {
  // expected-error @+1 {{the limit is 2^48 elements}}
  %0 = cel.neg %x : !huge
  return
}

// -----

!deep = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
func.func @f(%x: !deep) {
  // expected-error @+1 {{has rank 33; the limit is 32}}
  %0 = cel.neg %x : !deep
  return
}

// -----

func.func @f(%x: tensor<4xf32, "sparse">) {
  // expected-error @+1 {{expected a plain tensor of static shape}}
  %0 = cel.neg %x : tensor<4xf32, "sparse">
  return
}

// -----

func.func @f(%x: tensor<?xf32>) {
  // expected-error @+1 {{must be statically shaped tensor}}
  %0 = cel.neg %x : tensor<?xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{expected builtin.tensor, but found 'f32'}}
  %0 = cel.abs %x : f32
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has an imaginary part; expected a complex type}}
  %0 = cel.constant 1.0 imag 2.0 : tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xcomplex<f32>>) {
  // expected-error @+1 {{axis 2 is out of range for}}
  %0 = cel.ft %x axes [2] : tensor<2x3xcomplex<f32>>
  return
}

// -----

func.func @f(%x: tensor<2x3xcomplex<f32>>) {
  // expected-error @+1 {{has axes [1, 0]; expected them to increase}}
  %0 = cel.ift %x axes [1, 0] : tensor<2x3xcomplex<f32>>
  return
}

// -----

func.func @f(%x: tensor<2x3xcomplex<f32>>) {
  // expected-error @+1 {{would drop the imaginary part}}
  %0 = cel.convert %x : tensor<2x3xcomplex<f32>> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 2 axes; expected 1, one for each axis}}
  %0 = cel.broadcast %x axes [0, 1] : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot stretch extent 4 to 3 on result axis 1; expected 1 or 3}}
  %0 = cel.broadcast %x axes [1] : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result has shape [4]; expected [3]}}
  %0 = cel.reduce %x axes [0] : tensor<2x3xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{names axis 1 twice; expected distinct axes}}
  %0 = cel.transpose %x axes [1, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result has shape [2, 3]; expected [3, 2]}}
  %0 = cel.transpose %x axes [1, 0] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result has 4 elements; expected 6}}
  %0 = cel.reshape %x : tensor<2x3xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has stride 0 on axis 0}}
  %0 = cel.slice %x starts [0] strides [0] : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{reaches outside axis 0 with 4 elements from 2 in steps of -1}}
  %0 = cel.slice %x starts [2] strides [-1] : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 0 <= index < 4}}
  %0 = cel.pad %x starts [9223372036854775807] strides [1] : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 2 result extents; expected 1}}
  %0 = cel.pad %x starts [0] strides [1] : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has 1 shifts; expected 2}}
  %0 = cel.roll %x shifts [1] : tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>, %t: tensor<1x3xf32>) {
  // expected-error @+1 {{axis 1 is out of range}}
  %0 = cel.gather %x from %t to %t axis 1 : tensor<3xf32>, tensor<1x3xf32>, tensor<1x3xf32> -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<3x2xf32>, %t: tensor<1x3xf32>) {
  // expected-error @+1 {{expected them to differ only on axis 0}}
  %0 = cel.gather %x from %t to %t axis 0 : tensor<3x2xf32>, tensor<1x3xf32>, tensor<1x3xf32> -> tensor<3x4xf32>
  return
}

// -----

func.func @f(%x: tensor<3xf32>, %t: tensor<1x5xf32>) {
  // expected-error @+1 {{expected a matrix of 3 columns}}
  %0 = cel.gather %x from %t to %t axis 0 : tensor<3xf32>, tensor<1x5xf32>, tensor<1x5xf32> -> tensor<5xf32>
  return
}

// -----

func.func @f(%x: tensor<16777217xf32>, %t: tensor<1x16777217xf32>) {
  // expected-error @+1 {{the limit is 2^24}}
  %0 = cel.gather %x from %t to %t axis 0 : tensor<16777217xf32>, tensor<1x16777217xf32>, tensor<1x16777217xf32> -> tensor<16777217xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{axis -1 is out of range}}
  %0 = cel.concat %x axis -1 : tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has an input of shape [4]; expected [2, 3] on every axis but 1}}
  %0 = cel.concat %x axis 1 : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{result has shape [4]; expected [8]}}
  %0 = cel.concat %x, %x axis 0 : tensor<4xf32>, tensor<4xf32> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{pairs extents [2] with [3]}}
  %0 = cel.contract %x axes [0], %x axes [1] : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{result has shape [2, 3]; expected [3, 3]}}
  %0 = cel.contract %x axes [0], %x axes [0] : tensor<2x3xf32>, tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

!wide = tensor<1048576x1048576xf32>
func.func @f(%x: !wide) {
  // expected-error @+1 {{product has shape [1048576, 1048576, 1048576]; the limit}}
  %0 = cel.contract %x axes [0], %x axes [0] : !wide, !wide -> !wide
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has boundary "mirror"; expected zero, periodic, clamp, reflect or interior}}
  %0 = cel.stencil_zip %x offsets [[1]] boundaries ["mirror"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 2 boundaries; expected at most the rank, 1}}
  %0 = cel.stencil_zip %x offsets [[1, 1]] boundaries ["zero", "zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has 0 lists of offsets; expected 1}}
  %0 = cel.stencil_zip %x offsets [] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{has offsets [1, 2]; expected 1 entries}}
  %0 = cel.stencil_zip %x offsets [[1, 2]] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected |offset| <= 2^48}}
  %0 = cel.stencil_zip %x offsets [[-9223372036854775808]] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{body takes ('tensor<f64>'); expected ('tensor<f32>')}}
  %0 = cel.stencil_zip %x offsets [[1]] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f64>):
    cel.yield %p : tensor<f64>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{body yields ('tensor<f32>', 'tensor<f32>'); expected ('tensor<f32>')}}
  %0 = cel.stencil_zip %x offsets [[1]] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    cel.yield %p, %p : tensor<f32>, tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %0 = cel.stencil_zip %x offsets [[1]] boundaries ["zero"] : tensor<4xf32> -> tensor<4xf32> {
  ^bb0(%p: tensor<f32>):
    // expected-error @+1 {{expected only scalar constants and pointwise ops}}
    %1 = cel.dot %p, %p : tensor<f32>
    cel.yield %1 : tensor<f32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  %0 = cel.neg %x : tensor<4xf32>
  // expected-error @+1 {{applies to a computed field; expected a variable}}
  %1 = cel.differential %0 : tensor<4xf32>
  return
}
