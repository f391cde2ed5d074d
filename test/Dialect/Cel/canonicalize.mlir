// RUN: cel-opt %s --canonicalize --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s
// test/python/compile/test_rules.py runs every rule against the interpreter.
!image = tensor<4x8xcomplex<f64>>
!real = tensor<4x8xf64>

// CHECK-LABEL: func @inverses_cancel
// CHECK-NEXT: return %arg0
func.func @inverses_cancel(%x: !image) -> !image {
  %0 = cel.ft %x axes [0, 1] centered : !image
  %1 = cel.ift %0 axes [0, 1] centered : !image
  return %1 : !image
}

// CHECK-LABEL: func @different_centres_do_not_cancel
// CHECK-NEXT: cel.ft
// CHECK-NEXT: cel.ift
func.func @different_centres_do_not_cancel(%x: !image) -> !image {
  %0 = cel.ft %x axes [0, 1] centered : !image
  %1 = cel.ift %0 axes [0, 1] : !image
  return %1 : !image
}

// CHECK-LABEL: func @shared_transform_is_not_repeated
// CHECK-NEXT: cel.ft %arg0 axes [0] :
// CHECK-NEXT: cel.ft %0 axes [1] :
func.func @shared_transform_is_not_repeated(%x: !image) -> (!image, !image) {
  %0 = cel.ft %x axes [0] : !image
  %1 = cel.ft %0 axes [1] : !image
  return %0, %1 : !image, !image
}

// CHECK-LABEL: func @work_moves_to_the_small_shape
// CHECK-NEXT: cel.exp %arg0 : tensor<8xf64>
// CHECK-NEXT: cel.broadcast
func.func @work_moves_to_the_small_shape(%x: tensor<8xf64>) -> !real {
  %0 = cel.broadcast %x axes [1] : tensor<8xf64> -> !real
  %1 = cel.exp %0 : !real
  return %1 : !real
}

// CHECK-LABEL: func @narrowing_is_kept
// CHECK-COUNT-2: cel.convert
func.func @narrowing_is_kept(%x: !real) -> !real {
  %0 = cel.convert %x : !real -> tensor<4x8xf32>
  %1 = cel.convert %0 : tensor<4x8xf32> -> !real
  return %1 : !real
}

// CHECK-LABEL: func @location_is_kept
// CHECK-NEXT: cel.sub {{.*}} loc("model.py":8:1)
func.func @location_is_kept(%x: !real, %y: !real) -> !real {
  %0 = cel.neg %y : !real loc("model.py":7:1)
  %1 = cel.add %x, %0 : !real loc("model.py":8:1)
  return %1 : !real
}
