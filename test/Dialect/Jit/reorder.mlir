// RUN: cel-opt %s --jit-distribute --jit-interchange --jit-promote | FileCheck %s

// CHECK-LABEL: func @recurrence_is_split_off
// CHECK-COUNT-2: affine.for
func.func @recurrence_is_split_off(%a: memref<99xf32>, %b: memref<99xf32>) {
  affine.for %i = 1 to 99 {
    %x = affine.load %a[%i - 1] : memref<99xf32>
    affine.store %x, %a[%i] : memref<99xf32>
    %y = affine.load %a[%i] : memref<99xf32>
    affine.store %y, %b[%i] : memref<99xf32>
  }
  return
}

// CHECK-LABEL: func @cycle_stays_whole
// CHECK: affine.for
// CHECK-NOT: affine.for
func.func @cycle_stays_whole(%a: memref<99xf32>, %b: memref<99xf32>) {
  affine.for %i = 1 to 99 {
    %x = affine.load %b[%i - 1] : memref<99xf32>
    affine.store %x, %a[%i] : memref<99xf32>
    %y = affine.load %a[%i] : memref<99xf32>
    affine.store %y, %b[%i] : memref<99xf32>
  }
  return
}

// CHECK-LABEL: func @sum_moves_in_and_is_promoted
// CHECK: affine.for %{{.*}} = 0 to 30
// CHECK: affine.for %{{.*}} = 0 to 20 iter_args
func.func @sum_moves_in_and_is_promoted(%a: memref<20x30xf32>, %s: memref<30xf32>) {
  affine.for %i = 0 to 20 {
    affine.for %j = 0 to 30 {
      %x = affine.load %a[%i, %j] : memref<20x30xf32>
      %old = affine.load %s[%j] : memref<30xf32>
      %new = arith.addf %old, %x : f32
      affine.store %new, %s[%j] : memref<30xf32>
    }
  }
  return
}

// CHECK-LABEL: func @skewed_dependence_keeps_the_order
// CHECK: affine.for %{{.*}} = 1 to 30
// CHECK-NEXT: affine.for %{{.*}} = 0 to 19
func.func @skewed_dependence_keeps_the_order(%a: memref<20x30xf32>) {
  affine.for %j = 1 to 30 {
    affine.for %i = 0 to 19 {
      %x = affine.load %a[%i + 1, %j - 1] : memref<20x30xf32>
      affine.store %x, %a[%i, %j] : memref<20x30xf32>
    }
  }
  return
}
