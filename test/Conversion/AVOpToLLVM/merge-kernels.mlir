// RUN: cel-opt %s --avop-map-memory --avop-schedule --convert-avop-to-llvm \
// RUN:   | FileCheck %s --implicit-check-not='llvm.func internal @again('
// RUN: cel-run %s --input x=3 | FileCheck %s --check-prefix=VALUE

// CHECK: llvm.func internal @first(
// CHECK: llvm.func internal @other(
// CHECK-COUNT-2: llvm.call @first(
// CHECK: llvm.call @other(
// VALUE: [72]
avop.buffer @x variable label "x" bytes 8 : tensor<1xf64>
avop.buffer @s temporary bytes 8
avop.buffer @t temporary bytes 8
avop.buffer @y result bytes 8 : tensor<1xf64>

func.func @first(%x: memref<1xf64>, %y: memref<1xf64>) {
  %factor = arith.constant 2.0 : f64
  %v = affine.load %x[0] : memref<1xf64>
  %w = arith.mulf %v, %factor : f64
  affine.store %w, %y[0] : memref<1xf64>
  return
}

func.func @again(%x: memref<1xf64>, %y: memref<1xf64>) {
  %factor = arith.constant 2.0 : f64
  %v = affine.load %x[0] : memref<1xf64>
  %w = arith.mulf %v, %factor : f64
  affine.store %w, %y[0] : memref<1xf64>
  return
}

func.func @other(%x: memref<1xf64>, %y: memref<1xf64>) {
  %factor = arith.constant 6.0 : f64
  %v = affine.load %x[0] : memref<1xf64>
  %w = arith.mulf %v, %factor : f64
  affine.store %w, %y[0] : memref<1xf64>
  return
}

avop.stream @evaluate {
  avop.run @first [] [#avop.box<read @x at 0 sizes [8] strides [1]>,
                      #avop.box<write @s at 0 sizes [8] strides [1]>]
  avop.run @again [] [#avop.box<read @s at 0 sizes [8] strides [1]>,
                      #avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.run @other [] [#avop.box<read @t at 0 sizes [8] strides [1]>,
                      #avop.box<write @y at 0 sizes [8] strides [1]>]
}
