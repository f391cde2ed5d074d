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

// CHECK-LABEL: func @an_adjoint_shares_the_filter
// CHECK: cel.roll
// CHECK-NOT: cel.roll
func.func @an_adjoint_shares_the_filter(%x: !r, %y: !r, %p: !c {cel.parameter = "p"}) -> (!r, !r) {
  %0 = cel.convert %x : !r -> !c
  %1 = cel.ft %0 axes [0, 1] : !c
  %2 = cel.mul %p, %1 : !c
  %3 = cel.ift %2 axes [0, 1] : !c
  %4 = cel.real %3 : !c
  %5 = cel.convert %y : !r -> !c
  %6 = cel.ft %5 axes [0, 1] : !c
  %conjugate = cel.conj %p : !c
  %7 = cel.mul %6, %conjugate : !c
  %8 = cel.ift %7 axes [0, 1] : !c
  %9 = cel.real %8 : !c
  return %4, %9 : !r, !r
}
