// RUN: cel-opt %s --cel-split-projections --canonicalize | FileCheck %s
!line = tensor<8xf32>
!mask = tensor<8xi1>

// CHECK-LABEL: func @data_first
// CHECK-NEXT: %[[E:.*]] = cel.sub %arg2, %arg0
// CHECK-NEXT: %[[IN:.*]] = cel.project %arg1, %[[E]]
// CHECK-NEXT: %[[A:.*]] = cel.dot %[[IN]], %[[IN]]
// CHECK-NEXT: %[[NOT:.*]] = cel.not %arg1
// CHECK-NEXT: %[[OUT:.*]] = cel.project %[[NOT]], %arg2
// CHECK-NEXT: %[[B:.*]] = cel.dot %[[OUT]], %[[OUT]]
// CHECK-NEXT: cel.add %[[A]], %[[B]]
func.func @data_first(%x: !line {cel.variable = "x"}, %m: !mask, %d: !line) -> tensor<f32> {
  %0 = cel.project %m, %x : !line
  %1 = cel.sub %d, %0 : !line
  %2 = cel.dot %1, %1 : !line
  return %2 : tensor<f32>
}

// CHECK-LABEL: func @nested_and_weighted
// CHECK: %[[E:.*]] = cel.mul %arg4, %arg0
// CHECK: %[[R:.*]] = cel.add %[[E]], %arg3
// CHECK: %[[M:.*]] = cel.project %arg1, %[[R]]
// CHECK: %[[IN:.*]] = cel.project %arg2, %[[M]]
// CHECK: %[[BOTH:.*]] = cel.and %arg1, %arg2
// CHECK: cel.dot %[[IN]], %[[IN]]
// CHECK: %[[NOT:.*]] = cel.not %[[BOTH]]
// CHECK: cel.project %[[NOT]], %arg3
func.func @nested_and_weighted(%x: !line {cel.variable = "x"}, %m: !mask, %n: !mask,
                               %d: !line, %w: !line) -> tensor<f32> {
  %0 = cel.project %m, %x : !line
  %1 = cel.mul %w, %0 : !line
  %2 = cel.project %n, %1 : !line
  %3 = cel.add %2, %d : !line
  %4 = cel.dot %3, %3 : !line
  return %4 : tensor<f32>
}

// CHECK-LABEL: func @offset_varies
// CHECK-NEXT: cel.project
// CHECK-NEXT: cel.sub
// CHECK-NEXT: cel.dot
// CHECK-NEXT: return
func.func @offset_varies(%x: !line {cel.variable = "x"}, %m: !mask,
                         %y: !line {cel.variable = "y"}) -> tensor<f32> {
  %0 = cel.project %m, %x : !line
  %1 = cel.sub %0, %y : !line
  %2 = cel.dot %1, %1 : !line
  return %2 : tensor<f32>
}
