// RUN: cel-opt %s --cel-choose-formulas --canonicalize | FileCheck %s
!line = tensor<8xf32>

// CHECK-LABEL: func @smoothed_length
// CHECK: cel.div %arg0
// CHECK: cel.where
func.func @smoothed_length(%s: !line, %e: !line) -> !line {
  %square = cel.mul %e, %e : !line
  %sum = cel.add %s, %square : !line
  %root = cel.sqrt %sum : !line
  %y = cel.sub %root, %e : !line
  return %y : !line
}

// CHECK-LABEL: func @another_offset
// CHECK-NOT: cel.div
// CHECK: return
func.func @another_offset(%s: !line, %e: !line) -> !line {
  %sum = cel.add %s, %e : !line
  %root = cel.sqrt %sum : !line
  %y = cel.sub %root, %e : !line
  return %y : !line
}

// CHECK-LABEL: func @negative_power
// CHECK: %[[SQUARE:.*]] = cel.mul %arg0, %arg0
// CHECK: cel.div %{{.*}}, %[[SQUARE]]
func.func @negative_power(%x: !line) -> !line {
  %n = cel.constant -2.0 : !line
  %y = cel.pow %x, %n : !line
  return %y : !line
}
