// RUN: cel-opt %s --convert-avop-to-llvm | FileCheck %s

// CHECK-LABEL: func internal @few
// CHECK-NOT: llvm.fence
// CHECK: llvm.return
func.func @few(%t: memref<64xi8>, %i: index) {
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  return
}

// CHECK-LABEL: func internal @many
// CHECK-COUNT-17: llvm.fence syncscope("singlethread")
func.func @many(%t: memref<64xi8>, %i: index) {
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  memref.prefetch %t[%i], read, locality<2>, data : memref<64xi8>
  return
}
avop.stream @s cores 1 depth 1 {}
