// RUN: cel-opt %s --split-input-file --verify-diagnostics --plan-form-stages

func.func @unsplit(%x: tensor<4x4xcomplex<f32>>) -> tensor<4x4xcomplex<f32>> {
  // expected-error @+1 {{needs --plan-split-transforms first}}
  %0 = cel.ft %x axes [0, 1] : tensor<4x4xcomplex<f32>>
  return %0 : tensor<4x4xcomplex<f32>>
}

// -----

func.func @wrong_extent() {
  plan.loop 8 by 1 {
  ^bb0(%i: index):
    // expected-error @+1 {{axis 0 needs a plan.loop over 4 elements}}
    %0 = plan.alloc [%i] on [0] : memref<4xf32>
  }
  return
}

// -----

func.func @lanes_on_the_transformed_axis(%x: memref<4xcomplex<f32>>) {
  // expected-error @+1 {{needs the transformed axis whole}}
  plan.stage sweep [4] lanes 0 {
    %0 = plan.read %x : memref<4xcomplex<f32>> -> tensor<4xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<4xcomplex<f32>>
  }
  return
}
