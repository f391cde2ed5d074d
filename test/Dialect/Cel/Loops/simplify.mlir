// RUN: cel-opt %s --cel-simplify-loops | FileCheck %s
!f = tensor<8xf32>

// CHECK-LABEL: func @no_steps
// CHECK-NEXT: return %arg0
func.func @no_steps(%u: !f) -> !f {
  %0 = cel.iterate 0 states(%u : !f) -> !f {
  ^bb0(%x: !f):
    %y = cel.sin %x : !f
    cel.yield %y : !f
  }
  return %0 : !f
}

// The second state is not returned, but feeds the first.
// CHECK-LABEL: func @unused_state_and_output
// CHECK: cel.iterate 5 states(%arg0, %arg1 : {{.*}}) -> tensor<8xf32>, tensor<8xf32> {
// CHECK-NOT: cel.sin
func.func @unused_state_and_output(%u: !f, %v: !f, %w: !f) -> !f {
  %0:4 = cel.iterate 5 states(%u, %v, %w : !f, !f, !f) -> !f, !f, !f, tensor<5x8xf32> {
  ^bb0(%x: !f, %y: !f, %z: !f):
    %s = cel.sin %z : !f
    cel.yield %y, %x, %s, %s : !f, !f, !f, !f
  }
  return %0#0 : !f
}

// CHECK-LABEL: func @outer_product_is_built_row_by_row
// CHECK-NEXT: cel.iterate 5 states({{.*}}) inputs(%arg1 : tensor<5xf32>) captures(%arg2 : tensor<8xf32>)
// CHECK: cel.broadcast %{{.*}} axes [] : tensor<f32> -> tensor<8xf32>
func.func @outer_product_is_built_row_by_row(%u: !f, %w: tensor<5xf32>, %m: !f) -> !f {
  %a = cel.broadcast %w axes [0] : tensor<5xf32> -> tensor<5x8xf32>
  %b = cel.broadcast %m axes [1] : !f -> tensor<5x8xf32>
  %p = cel.mul %a, %b : tensor<5x8xf32>
  %0 = cel.iterate 5 states(%u : !f) inputs(%p : tensor<5x8xf32>) -> !f {
  ^bb0(%x: !f, %row: !f):
    %y = cel.add %x, %row : !f
    cel.yield %y : !f
  }
  return %0 : !f
}

// CHECK-LABEL: func @work_on_a_whole_field_stays_outside
// CHECK-NEXT: cel.mul
// CHECK-NEXT: cel.iterate
func.func @work_on_a_whole_field_stays_outside(%u: !f, %c: !f) -> !f {
  %square = cel.mul %c, %c : !f
  %0 = cel.iterate 5 states(%u : !f) captures(%square : !f) -> !f {
  ^bb0(%x: !f, %k: !f):
    %y = cel.add %x, %k : !f
    cel.yield %y : !f
  }
  return %0 : !f
}
