// RUN: cel-opt %s --plan-halve-spectra --plan-split-transforms --plan-prune-transforms | FileCheck %s
!r = tensor<32x48xf32>
!c = tensor<32x48xcomplex<f32>>

// CHECK-LABEL: func @a_real_field_needs_half_its_spectrum
// CHECK: cel.ft %{{.*}} axes [0] {{.*}} : tensor<32x25xcomplex<f32>>
// CHECK: cel.ift %{{.*}} axes [0] {{.*}} : tensor<32x25xcomplex<f32>>
func.func @a_real_field_needs_half_its_spectrum(%x: !r, %p: !c {cel.parameter = "p"}) -> !r {
  %0 = cel.convert %x : !r -> !c
  %1 = cel.ft %0 axes [0, 1] : !c
  %2 = cel.mul %p, %1 : !c
  %3 = cel.ift %2 axes [0, 1] : !c
  %4 = cel.real %3 : !c
  return %4 : !r
}

// CHECK-LABEL: func @a_complex_result_needs_all_of_it
// CHECK-NOT: 32x25
func.func @a_complex_result_needs_all_of_it(%x: !r, %p: !c {cel.parameter = "p"}) -> !c {
  %0 = cel.convert %x : !r -> !c
  %1 = cel.ft %0 axes [0, 1] : !c
  %2 = cel.mul %p, %1 : !c
  %3 = cel.ift %2 axes [0, 1] : !c
  return %3 : !c
}
