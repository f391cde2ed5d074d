// RUN: cel-opt %s --plan-sort-samples | cel-opt | FileCheck %s
!grid = tensor<64x64xf32>
!whole = tensor<5000xi32>
!real = tensor<5000xf32>
#wide = dense<0.5> : tensor<5x3xf64>
#narrow = dense<0.5> : tensor<2x2xf64>

// CHECK-LABEL: func @only_the_data_is_permuted
// CHECK-SAME: %[[DATA:[a-z0-9]+]]: tensor<5000xf32> {cel.parameter = "data"}
// CHECK: plan.sort {{.*}} limits [63, 63] shifts [0, 0]
// CHECK: %[[Y:.*]] = cel.interpolate
// CHECK: %[[SORTED:.*]] = cel.take %[[DATA]]
// CHECK: %[[R:.*]] = cel.sub %[[Y]], %[[SORTED]]
// CHECK: cel.dot %[[R]], %[[R]]
// CHECK: cel.spread %[[R]] {{.*}} sorted
func.func @only_the_data_is_permuted(%x: !grid, %p: !whole {cel.parameter = "p"},
    %t: !real {cel.parameter = "t"}, %data: !real {cel.parameter = "data"}) -> (tensor<f32>, !grid) {
  %y = cel.interpolate %x at (%p, %p) plus (%t, %t) batch [] periodic kernels [#wide, #wide]
      : (!grid, !whole, !whole, !real, !real) -> !real
  %r = cel.sub %y, %data : !real
  %value = cel.dot %r, %r : !real
  %back = cel.spread %r at (%p, %p) plus (%t, %t) batch [] periodic kernels [#wide, #wide]
      : (!real, !whole, !whole, !real, !real) -> !grid
  return %value, %back : tensor<f32>, !grid
}

// CHECK-LABEL: func @a_narrow_kernel_is_not_sorted
// CHECK-NOT: plan.sort
func.func @a_narrow_kernel_is_not_sorted(%y: !real, %p: !whole {cel.parameter = "p"}) -> !grid {
  %x = cel.spread %y at (%p, %p) plus (%y, %y) batch [] kernels [#narrow, #narrow]
      : (!real, !whole, !whole, !real, !real) -> !grid
  return %x : !grid
}

// CHECK-LABEL: func @nor_are_positions_that_vary_with_no_spread
// CHECK-NOT: plan.sort
func.func @nor_are_positions_that_vary_with_no_spread(%x: !grid, %t: !real) -> !real {
  %p = cel.to_position %t : !real -> !whole
  %y = cel.interpolate %x at (%p, %p) plus (%t, %t) batch [] kernels [#wide, #wide]
      : (!grid, !whole, !whole, !real, !real) -> !real
  return %y : !real
}
