// RUN: cel-opt %s --cel-separate-patches | FileCheck %s
!f = tensor<2048xf32>
!p = tensor<2xf32>

// CHECK-LABEL: func @source_moves_to_the_end
// CHECK: %[[DENSE:.*]] = cel.add %[[SIN:.*]], %{{.*}} : tensor<2048xf32>
// CHECK: %[[NEG:.*]] = cel.neg %{{.*}} : tensor<2xf32>
// CHECK: %[[PAD:.*]] = cel.pad %[[NEG]]
// CHECK: cel.add %[[DENSE]], %[[PAD]] {cel.patch}
func.func @source_moves_to_the_end(%u: !f, %w: tensor<9x2xf32>) -> !f {
  %0 = cel.iterate 9 states(%u : !f) inputs(%w : tensor<9x2xf32>) -> !f {
  ^bb0(%x: !f, %row: !p):
    %source = cel.pad %row starts [5] strides [3] : !p -> !f
    %s = cel.sin %x : !f
    %a = cel.sub %s, %source : !f
    %b = cel.add %a, %x : !f
    cel.yield %b : !f
  }
  return %0 : !f
}

// CHECK-LABEL: func @state_is_patched_as_it_arrives
// CHECK: cel.patch
func.func @state_is_patched_as_it_arrives(%u: !f, %w: !p) -> !f {
  %0 = cel.iterate 9 states(%u : !f) captures(%w : !p) -> !f {
  ^bb0(%x: !f, %row: !p):
    %source = cel.pad %row starts [5] strides [3] : !p -> !f
    %a = cel.add %x, %source : !f
    %s = cel.sin %a : !f
    cel.yield %s : !f
  }
  return %0 : !f
}

// CHECK-LABEL: func @checkpoint_is_not_overwritten
// CHECK-NOT: cel.patch
func.func @checkpoint_is_not_overwritten(%u: !f, %w: !p) -> !f {
  %0 = cel.iterate 9 checkpoints 3 states(%u : !f) captures(%w : !p) -> !f {
  ^bb0(%x: !f, %row: !p):
    %source = cel.pad %row starts [5] strides [3] : !p -> !f
    %a = cel.add %x, %source : !f
    %s = cel.sin %a : !f
    cel.yield %s : !f
  }
  return %0 : !f
}

// CHECK-LABEL: func @sum_that_is_not_stored_stays_fused
// CHECK-NOT: cel.patch
func.func @sum_that_is_not_stored_stays_fused(%u: !f, %w: !p) -> !f {
  %0 = cel.iterate 9 states(%u : !f) captures(%w : !p) -> !f {
  ^bb0(%x: !f, %row: !p):
    %source = cel.pad %row starts [5] strides [3] : !p -> !f
    %s = cel.sin %x : !f
    %a = cel.add %s, %source : !f
    %c = cel.cos %a : !f
    cel.yield %c : !f
  }
  return %0 : !f
}
