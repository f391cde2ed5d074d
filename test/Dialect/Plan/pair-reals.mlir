// RUN: cel-opt %s --plan-pair-reals | FileCheck %s
!r = tensor<4x48xf32>
!c = tensor<4x48xcomplex<f32>>
!h = tensor<4x25xcomplex<f32>>

// CHECK-LABEL: func @to_half_a_spectrum
// CHECK: cel.ft %{{.*}} axes [1] {{.*}} : tensor<4x24xcomplex<f32>>
// CHECK-NOT: cel.ft
func.func @to_half_a_spectrum(%x: !r) -> !h {
  %0 = cel.convert %x : !r -> !c
  %1 = cel.ft %0 axes [1] : !c
  %2 = cel.slice %1 starts [0, 0] strides [1, 1] : !c -> !h
  return %2 : !h
}

// CHECK-LABEL: func @and_back
// CHECK: cel.ift %{{.*}} axes [1] {{.*}} : tensor<4x24xcomplex<f32>>
// CHECK-NOT: cel.ift
func.func @and_back(%h: !h) -> !r {
  %0 = cel.pad %h starts [0, 0] strides [1, 1] : !h -> !c
  %1 = cel.ift %0 axes [1] : !c
  %2 = cel.real %1 : !c
  return %2 : !r
}

// CHECK-LABEL: func @the_second_half_needs_the_whole_length
// CHECK: cel.ft %{{.*}} axes [1] : tensor<4x48xcomplex<f32>>
func.func @the_second_half_needs_the_whole_length(%x: !r) -> !h {
  %0 = cel.convert %x : !r -> !c
  %1 = cel.ft %0 axes [1] : !c
  %2 = cel.slice %1 starts [0, 1] strides [1, 1] : !c -> !h
  return %2 : !h
}
