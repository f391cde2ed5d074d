// RUN: cel-opt %s --plan-expand-primes | FileCheck %s

// CHECK-LABEL: func @large_prime_becomes_a_convolution
// CHECK: plan.table
// CHECK: cel.ift {{.*}} : tensor<75xcomplex<f32>>
func.func @large_prime_becomes_a_convolution(%x: tensor<37xcomplex<f32>>) -> tensor<37xcomplex<f32>> {
  %0 = cel.ft %x axes [0] : tensor<37xcomplex<f32>>
  return %0 : tensor<37xcomplex<f32>>
}

// CHECK-LABEL: func @small_prime_stays
// CHECK-NEXT: cel.ft {{.*}} : tensor<31xcomplex<f32>>
func.func @small_prime_stays(%x: tensor<31xcomplex<f32>>) -> tensor<31xcomplex<f32>> {
  %0 = cel.ft %x axes [0] : tensor<31xcomplex<f32>>
  return %0 : tensor<31xcomplex<f32>>
}
