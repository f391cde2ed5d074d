// RUN: cel-opt %s --split-input-file --verify-diagnostics --cel-distribute='ranks=3 rank=1' \
// RUN:   | FileCheck %s
// An exchange reads: round, tag, axis, and then (peer, begin, end) for each part.

// Rank 1 has planes 4 to 7 of 10, and needs no other's.
// CHECK: module attributes {avop.rank = 1 : i64, avop.ranks = 3 : i64, cel.axes = [0]}
// CHECK-LABEL: func @pointwise
// CHECK-SAME: (%{{.*}}: tensor<3xf32> {cel.variable = "x"}, %{{.*}}: tensor<3xf32> {cel.parameter = "0:4:7:p"}) -> tensor<3xf32> {
func.func @pointwise(%x: tensor<10xf32> {cel.variable = "x"},
                     %p: tensor<10xf32> {cel.parameter = "p"}) -> tensor<10xf32> {
  %0 = cel.mul %x, %p : tensor<10xf32>
  return %0 : tensor<10xf32>
}

// -----

// CHECK-LABEL: func @halo
// CHECK-SAME: (%[[X:.*]]: tensor<40xf32> {cel.variable = "x"},
// CHECK-SAME: %[[HALO:.*]]: tensor<1xf32> {cel.receives = array<i64: 0, 0, 0, 0, 0, 1>
// CHECK-SAME: tensor<1xf32> {cel.sends = array<i64: 0, 0, 0, 2, 0, 1>})
// CHECK-DAG: %[[EDGE:.*]] = cel.slice %[[X]] starts [39]
// CHECK-DAG: cel.pad %[[HALO]] starts [0]
// CHECK: return %{{.*}}, %[[EDGE]]
func.func @halo(%x: tensor<120xf32> {cel.variable = "x"}) -> tensor<120xf32> {
  %0 = cel.roll %x shifts [1] : tensor<120xf32>
  %1 = cel.sub %0, %x : tensor<120xf32>
  return %1 : tensor<120xf32>
}

// -----

// A rank reads its halo of a parameter itself.
// CHECK-LABEL: func @shifted_parameter
// CHECK-SAME: tensor<41xf32> {cel.parameter = "0:39:80:p"}) -> tensor<40xf32> {
func.func @shifted_parameter(%x: tensor<120xf32> {cel.variable = "x"},
                             %p: tensor<120xf32> {cel.parameter = "p"}) -> tensor<120xf32> {
  %0 = cel.roll %p shifts [1] : tensor<120xf32>
  %1 = cel.sub %0, %p : tensor<120xf32>
  %2 = cel.mul %1, %x : tensor<120xf32>
  return %2 : tensor<120xf32>
}

// -----

// CHECK-LABEL: func @all_reduce
// CHECK-SAME: tensor<f64> {cel.receives = array<i64: 0, 0, 0>
// CHECK-SAME: tensor<f64> {cel.sends = array<i64: 0, 0, 0>})
// CHECK: cel.dot %{{.*}} : tensor<40xf32>
func.func @all_reduce(%x: tensor<120xf32> {cel.variable = "x"}) -> tensor<f32> {
  %0 = cel.dot %x, %x : tensor<120xf32>
  return %0 : tensor<f32>
}

// -----

!field = tensor<12x30xcomplex<f32>>
// CHECK: cel.axes = [1]
// CHECK-LABEL: func @a_free_axis_needs_no_message
// CHECK-SAME: (%{{.*}}: tensor<12x10xcomplex<f32>> {cel.variable = "x"}) -> tensor<12x10xcomplex<f32>> {
func.func @a_free_axis_needs_no_message(%x: !field {cel.variable = "x"}) -> !field {
  %0 = cel.ft %x axes [0] : !field
  return %0 : !field
}

// -----

!field = tensor<12x30xcomplex<f32>>
// CHECK-LABEL: func @slab_transposes
// CHECK-SAME: (%[[X:.*]]: tensor<12x10xcomplex<f32>> {cel.variable = "x"},
// CHECK-SAME: %[[ROWS:.*]]: tensor<4x30xcomplex<f32>> {cel.receives = array<i64: 0, 0, 1, 0, 0, 10, 1, 10, 20, 2, 20, 30>
// CHECK-SAME: , %[[COLUMNS:.*]]: tensor<12x10xcomplex<f32>> {cel.receives = array<i64: 1, 1, 0, 0, 0, 4, 1, 4, 8, 2, 8, 12>
// CHECK-SAME: tensor<12x10xcomplex<f32>> {cel.sends = array<i64: 0, 0, 0, 0, 0, 4, 1, 4, 8, 2, 8, 12>}
// CHECK-SAME: tensor<4x30xcomplex<f32>> {cel.sends = array<i64: 1, 1, 1, 0, 0, 10, 1, 10, 20, 2, 20, 30>}
// CHECK: %[[HALF:.*]] = cel.ft %[[ROWS]] axes [1]
// CHECK: %[[FULL:.*]] = cel.ft %[[COLUMNS]] axes [0]
// CHECK: return %[[FULL]], %[[X]], %[[HALF]]
func.func @slab_transposes(%x: !field {cel.variable = "x"}) -> !field {
  %0 = cel.ft %x axes [0, 1] : !field
  return %0 : !field
}

// -----

func.func @time_loop(%x: tensor<8xf32> {cel.variable = "x"}) -> tensor<8xf32> {
  // expected-error @below {{a time loop cannot be distributed unless its states have a batch axis}}
  %0 = cel.iterate 5 states(%x : tensor<8xf32>) -> tensor<8xf32> {
  ^bb0(%u: tensor<8xf32>):
    %v = cel.roll %u shifts [1] : tensor<8xf32>
    cel.yield %v : tensor<8xf32>
  }
  return %0 : tensor<8xf32>
}

// -----

// expected-error @below {{needs --cel-gradient-pipeline first}}
func.func @objective(%x: tensor<8xf32> {cel.variable = "x"}) -> tensor<f32>
    attributes {cel.objective} {
  %0 = cel.dot %x, %x : tensor<8xf32>
  return %0 : tensor<f32>
}
