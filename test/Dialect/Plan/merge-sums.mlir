// RUN: cel-opt %s --cel-expand --plan-merge-sums | FileCheck %s
!w = tensor<6x5xf32>
!x = tensor<5x20xf32>
!y = tensor<6x20xf32>
!p = tensor<6x21xf32>

// CHECK-LABEL: func @pads_move_onto_the_factors
// CHECK-COUNT-2: cel.strong_mul {{.*}} : tensor<6x5x21xf32>
// CHECK: %[[TERM:.*]] = cel.add
// CHECK: %[[SUM:.*]] = cel.reduce %[[TERM]] axes [1]
// CHECK: return %[[SUM]]
func.func @pads_move_onto_the_factors(%a: !w, %b: !w, %x: !x) -> !p {
  %0 = cel.contract %a axes [1], %x axes [0] : !w, !x -> !y
  %1 = cel.contract %b axes [1], %x axes [0] : !w, !x -> !y
  %2 = cel.pad %0 starts [0, 0] strides [1, 1] : !y -> !p
  %3 = cel.pad %1 starts [0, 1] strides [1, 1] : !y -> !p
  %4 = cel.sub %2, %3 : !p
  return %4 : !p
}

// CHECK-LABEL: func @a_sum_with_another_use_stays
// CHECK-COUNT-2: cel.reduce
func.func @a_sum_with_another_use_stays(%a: !w, %b: !w, %x: !x) -> (!y, !y) {
  %0 = cel.contract %a axes [1], %x axes [0] : !w, !x -> !y
  %1 = cel.contract %b axes [1], %x axes [0] : !w, !x -> !y
  %2 = cel.add %0, %1 : !y
  return %2, %0 : !y, !y
}
