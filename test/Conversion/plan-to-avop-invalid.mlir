// RUN: cel-opt %s --split-input-file --verify-diagnostics --convert-plan-to-avop

func.func @empty_transposition() {
  // expected-error @+1 {{with `across` needs lanes, a read and a write}}
  plan.stage transpose [4, 4] lanes 0 across 1 order [0, 1] {
  ^bb0:
  }
  return
}

// -----

func.func @shifted_spectrum(%x: memref<8xcomplex<f32>>) {
  plan.stage sweep [8] order [0] radices [8] {
    %0 = plan.read %x : memref<8xcomplex<f32>> -> tensor<8xcomplex<f32>>
    // expected-error @+1 {{may only be used at the same position}}
    %1 = cel.ft %0 axes [0] : tensor<8xcomplex<f32>>
    %2 = cel.roll %1 shifts [1] : tensor<8xcomplex<f32>>
    plan.write %2, %x : tensor<8xcomplex<f32>>, memref<8xcomplex<f32>>
  }
  return
}

// -----

func.func @packed_without_a_mask() {
  %packed = plan.alloc packed : memref<8xf32>
  plan.stage map [8] order [0] {
    %0 = cel.constant 1.0 : tensor<8xf32>
    // expected-error @+1 {{needs a mask exactly when its buffer is packed}}
    plan.write %0, %packed : tensor<8xf32>, memref<8xf32>
  }
  return
}

// -----

// expected-error @+1 {{needs --plan-form-stages first}}
func.func @unplanned(%x: tensor<8xf32>) -> tensor<8xf32> {
  return %x : tensor<8xf32>
}
