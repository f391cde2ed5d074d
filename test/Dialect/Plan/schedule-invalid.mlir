// RUN: cel-opt %s --split-input-file --verify-diagnostics --plan-pipeline

func.func @f(%x: memref<64xcomplex<f32>>) {
  // expected-error @+1 {{has radices [4, 8]; expected their product to be 64}}
  plan.stage sweep [64] radices [4, 8] {
    %0 = plan.read %x : memref<64xcomplex<f32>> -> tensor<64xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<64xcomplex<f32>>
  }
  return
}

// -----

func.func @f(%x: memref<64xcomplex<f32>>) {
  // expected-error @+1 {{unrolls segment 5; expected 0 to 1}}
  plan.stage sweep [64] radices [8, 8] unrolled [5] {
    %0 = plan.read %x : memref<64xcomplex<f32>> -> tensor<64xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<64xcomplex<f32>>
  }
  return
}

// -----

func.func @f(%x: memref<128xcomplex<f32>>) {
  // expected-error @+1 {{has radix 128; expected 2 to 64}}
  plan.stage sweep [128] radices [128] {
    %0 = plan.read %x : memref<128xcomplex<f32>> -> tensor<128xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<128xcomplex<f32>>
  }
  return
}

// -----

func.func @f(%x: memref<74xcomplex<f32>>) {
  // expected-error @+1 {{has radix 37; expected 2 to 64, with no prime factor above 31}}
  plan.stage sweep [74] radices [2, 37] {
    %0 = plan.read %x : memref<74xcomplex<f32>> -> tensor<74xcomplex<f32>>
    %1 = cel.ft %0 axes [0] : tensor<74xcomplex<f32>>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{24 along its lanes; expected a multiple of 16}}
  plan.stage contraction [96, 20, 32] lanes 2 registers [3, 20, 24] {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{10 along summed axis 1; expected all 20}}
  plan.stage contraction [96, 20, 32] lanes 2 registers [3, 10, 16] {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{the limit is 64 vectors}}
  plan.stage contraction [96, 20, 32] lanes 2 registers [48, 20, 32] {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{has a register tile, and so needs lanes}}
  plan.stage contraction [96, 20, 32] registers [3, 20, 16] {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{has a block, and so may sum only to one element}}
  plan.stage map [96, 20, 32] lanes 2 registers [3, 20, 16] {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<96x32xf32>) attributes {plan.width = 16} {
  // expected-error @+1 {{is declared a sweep, but is a map}}
  plan.stage sweep [96, 20, 32]  {
    %0 = cel.constant 1.0 : tensor<96x20x32xf32>
    plan.accumulate %0, %y axes [1] : tensor<96x20x32xf32>, memref<96x32xf32>
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}, %sum: memref<f64> {plan.result}) attributes {plan.width = 16} {
  plan.loop 64 by 24 {
  ^bb0(%tile: index):
    // expected-error @+1 {{takes steps of 16 along axis 0; expected its tile and halo to be multiples}}
    plan.stage map [64][%tile] on [0] lanes 0 {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.write %0, %y : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}, %sum: memref<f64> {plan.result}) attributes {plan.width = 16} {
  // expected-error @+1 {{has more chunks than its 4 tiles}}
  plan.loop 64 by 16 chunks 5 {
  ^bb0(%tile: index):
    plan.stage map [64][%tile] on [0] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.write %0, %y : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}, %sum: memref<f64> {plan.result}) attributes {plan.width = 16} {
  // expected-error @+1 {{must be serial exactly when it is inside a loop with chunks}}
  plan.loop 64 by 16 serial {
  ^bb0(%tile: index):
    plan.stage map [64][%tile] on [0] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.write %0, %y : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}, %sum: memref<f64> {plan.result}) attributes {plan.width = 16} {
  plan.loop 64 by 16 {
  ^bb0(%tile: index):
    // expected-error @+1 {{has a halo, so its sums would count terms twice}}
    plan.stage map [64][%tile] on [0] halo [16] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.accumulate %0, %sum axes [0] : tensor<64xf32>, memref<f64>
    }
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}, %sum: memref<f64> {plan.result}) attributes {plan.width = 16} {
  plan.loop 64 by 16 {
  ^bb0(%tile: index):
    plan.stage map [64][%tile] on [0] order [0] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      // expected-error @+1 {{cannot stream}}
      plan.write %0, %y {streaming = true} : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

func.func @f() {
  plan.loop 64 by 16 chunks 2 {
  ^bb0(%outer: index):
    // expected-error @+1 {{must be within a loop over 64 elements whose tile is a multiple of 6}}
    plan.loop 64 by 6 within %outer {
    ^bb0(%inner: index):
    }
  }
  return
}

// -----

// The halo is one short.
func.func @f(%y: memref<64xf32> {plan.result}) attributes {plan.width = 1} {
  %b = plan.alloc : memref<64xf32>
  plan.loop 64 by 8 {
  ^bb0(%tile: index):
    plan.stage map [64][%tile] on [0] halo [1] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.write %0, %b : tensor<64xf32>, memref<64xf32>
    }
    plan.stage map [64][%tile] on [0] {
      // expected-error @+1 {{reads past the tile that its loop has written}}
      %0 = plan.read %b : memref<64xf32> -> tensor<64xf32>
      %1 = cel.slice %0 starts [2] strides [1] : tensor<64xf32> -> tensor<62xf32>
      %2 = cel.pad %1 starts [0] strides [1] : tensor<62xf32> -> tensor<64xf32>
      plan.write %2, %y : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

// No halo holds the far side of a seam.
func.func @f(%y: memref<64xf32> {plan.result}) attributes {plan.width = 1} {
  %b = plan.alloc : memref<64xf32>
  plan.loop 64 by 8 {
  ^bb0(%tile: index):
    plan.stage map [64][%tile] on [0] halo [4] {
      %0 = cel.constant 1.0 : tensor<64xf32>
      plan.write %0, %b : tensor<64xf32>, memref<64xf32>
    }
    plan.stage map [64][%tile] on [0] {
      // expected-error @+1 {{reads past the tile that its loop has written}}
      %0 = plan.read %b : memref<64xf32> -> tensor<64xf32>
      %2 = cel.roll %0 shifts [1] : tensor<64xf32>
      plan.write %2, %y : tensor<64xf32>, memref<64xf32>
    }
  }
  return
}

// -----

func.func @f(%y: memref<64xf32> {plan.result}) attributes {plan.width = 16} {
  // expected-error @+1 {{is in the local space, but its uses need the prepared one}}
  %b = plan.alloc in local : memref<64xf32>
  plan.stage map [64] {
    %0 = cel.constant 1.0 : tensor<64xf32>
    plan.write %0, %b : tensor<64xf32>, memref<64xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{slides, and so needs chunks and tiles of 1}}
  plan.loop 64 by 8 chunks 2 sliding {
  ^bb0(%tile: index):
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{can only be periodic if it slides}}
  plan.loop 64 by 1 chunks 2 periodic {
  ^bb0(%tile: index):
  }
  return
}
