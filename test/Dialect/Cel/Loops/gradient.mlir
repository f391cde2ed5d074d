// RUN: cel-opt %s --split-input-file --cel-gradient-pipeline | cel-opt --split-input-file --cel-place-checkpoints | FileCheck %s
// RUN: sed 's/memory 20000/memory 1000/' %s | not cel-opt --split-input-file --cel-gradient-pipeline --cel-place-checkpoints 2>&1 | FileCheck %s --check-prefix=SMALL
!f = tensor<64xf32>

// SMALL: a memory budget of 1000 bytes is too small for the gradient of this loop, which needs at least 3584

// CHECK-LABEL: func @adjoint_reads_the_history_backwards
// CHECK: %[[FORWARD:.*]]:2 = cel.iterate 100 memory 20000 checkpoints 30 states
// CHECK: cel.iterate 100 reverse {{.*}} inputs(%[[FORWARD]]#1 : tensor<100x64xf32>)
// CHECK-NOT: cel.iterate
func.func @adjoint_reads_the_history_backwards(%u: !f {cel.variable = "u"}, %c: !f {cel.variable = "c"})
    -> tensor<f32> attributes {cel.objective} {
  %0 = cel.iterate 100 memory 20000 states(%u : !f) captures(%c : !f) -> !f {
  ^bb0(%x: !f, %k: !f):
    %y = cel.mul %x, %k : !f
    cel.yield %y : !f
  }
  %f = cel.dot %0, %0 : !f
  return %f : tensor<f32>
}

// -----
!f = tensor<64xf32>

// CHECK-LABEL: func @linear_step_needs_no_history
// CHECK: cel.iterate 100 states
// CHECK: cel.iterate 100 reverse states(%{{[0-9]+}} : tensor<64xf32>) captures
func.func @linear_step_needs_no_history(%u: !f {cel.variable = "u"}, %c: !f {cel.parameter = "c"})
    -> tensor<f32> attributes {cel.objective} {
  %0 = cel.iterate 100 states(%u : !f) captures(%c : !f) -> !f {
  ^bb0(%x: !f, %k: !f):
    %y = cel.mul %x, %k : !f
    cel.yield %y : !f
  }
  %f = cel.dot %0, %0 : !f
  return %f : tensor<f32>
}

// -----
!f = tensor<64xf32>

// CHECK-LABEL: func @forward_mode_merges_into_one_loop
// CHECK-NEXT: cel.iterate 100 states(%arg0, %arg1 : {{.*}}) -> tensor<64xf32>, tensor<64xf32> {
// CHECK-NOT: cel.iterate
func.func @forward_mode_merges_into_one_loop(%u: !f {cel.variable = "u"}, %v: !f {cel.variable = "v"}) -> !f {
  %0 = cel.iterate 100 states(%u : !f) -> !f {
  ^bb0(%x: !f):
    %y = cel.sin %x : !f
    cel.yield %y : !f
  }
  %t = cel.jvp %0 wrt %u along %v : !f wrt !f
  return %t : !f
}

// -----
!f = tensor<64xf32>

// CHECK-LABEL: func @returned_history_is_stored
// CHECK: %[[FORWARD:.*]]:2 = cel.iterate 100 states
// CHECK: cel.iterate 100 states({{.*}}) inputs(%[[FORWARD]]#1
func.func @returned_history_is_stored(%u: !f {cel.variable = "u"}) -> (!f, tensor<100x64xf32>) {
  %0:2 = cel.iterate 100 states(%u : !f) -> !f, tensor<100x64xf32> {
  ^bb0(%x: !f):
    %y = cel.sin %x : !f
    cel.yield %y, %x : !f, !f
  }
  %1 = cel.iterate 100 states(%u : !f) inputs(%0#1 : tensor<100x64xf32>) -> !f {
  ^bb0(%x: !f, %row: !f):
    %y = cel.add %x, %row : !f
    cel.yield %y : !f
  }
  return %1, %0#1 : !f, tensor<100x64xf32>
}
