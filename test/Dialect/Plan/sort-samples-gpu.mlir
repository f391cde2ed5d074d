// RUN: cel-opt %s --cel-set-target=block-bytes=49152 --plan-sort-samples | cel-opt | FileCheck %s

// CHECK-LABEL: func @a_sparse_scatter_is_sorted
// CHECK: plan.search
// CHECK: cel.spread {{.*}} sorted {{.*}} tensor<100001xi32>
// CHECK-NOT: cel.scatter_add
func.func @a_sparse_scatter_is_sorted(%x: tensor<60xf32>, %p: tensor<60xi32>) -> tensor<100000xf32> {
  %y = cel.scatter_add %x at %p axis 0 : tensor<60xf32>, tensor<60xi32> -> tensor<100000xf32>
  return %y : tensor<100000xf32>
}

// CHECK-LABEL: func @a_histogram_is_not
// CHECK-NOT: plan.search
// CHECK: cel.scatter_add
func.func @a_histogram_is_not(%x: tensor<100000xf32>, %p: tensor<100000xi32>) -> tensor<60xf32> {
  %y = cel.scatter_add %x at %p axis 0 : tensor<100000xf32>, tensor<100000xi32> -> tensor<60xf32>
  return %y : tensor<60xf32>
}
