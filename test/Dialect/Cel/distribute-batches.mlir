// RUN: cel-opt %s --split-input-file --cel-distribute='ranks=3 rank=1 batch-bytes=1000 axes=1' \
// RUN:   | FileCheck %s
// RUN: cel-opt %s --split-input-file --cel-distribute='ranks=3 rank=1 axes=1' \
// RUN:   | FileCheck %s --check-prefix=SMALL
// An exchange reads: round, tag, axis, and then (peer, begin, end) for each part.

// Each frame has a parameter, and two rounds, of its own.
!field = tensor<4x30x12xcomplex<f32>>
// CHECK-LABEL: func @frames_take_turns
// CHECK-SAME: tensor<1x{{.*}}> {cel.parameter = "{{[0-9:]+}},0:0:1:p"}
// CHECK-SAME: tensor<1x{{.*}}> {cel.parameter = "{{[0-9:]+}},0:3:4:p"}
// CHECK-SAME: tensor<1x30x4xcomplex<f32>> {cel.receives = array<i64: 0,
// CHECK-SAME: tensor<1x30x4xcomplex<f32>> {cel.receives = array<i64: 6,
// CHECK-SAME: tensor<1x10x12xcomplex<f32>> {cel.receives = array<i64: 1,
// CHECK-SAME: tensor<1x10x12xcomplex<f32>> {cel.receives = array<i64: 7,
// SMALL-LABEL: func @frames_take_turns
// SMALL-SAME: tensor<4x30x4xcomplex<f32>> {cel.receives = array<i64: 0,
func.func @frames_take_turns(%x: !field {cel.variable = "x"},
                             %p: !field {cel.parameter = "p"}) -> !field {
  %0 = cel.ft %x axes [1, 2] : !field
  %1 = cel.mul %0, %p : !field
  %2 = cel.ift %1 axes [1, 2] : !field
  return %2 : !field
}

// -----

!field = tensor<4x30x12xcomplex<f32>>
// CHECK-LABEL: func @no_axis_is_left_alone
// CHECK-NOT: cel.receives = array<i64: 2,
func.func @no_axis_is_left_alone(%x: !field {cel.variable = "x"}) -> !field {
  %0 = cel.ft %x axes [0, 1, 2] : !field
  return %0 : !field
}
