// RUN: cel-opt %s --plan-split-transforms --plan-form-stages --plan-choose-lanes --plan-pack-samples | FileCheck %s
!c = tensor<1024x1024xcomplex<f32>>
!m = tensor<1024x1024xi1>

// CHECK-LABEL: func @data_under_the_mask_is_packed
// CHECK: %[[PACKED:.*]] = plan.alloc lanes 1 packed
// CHECK: plan.write %{{.*}}, %[[PACKED]] under
// CHECK: plan.read %[[PACKED]] under
func.func @data_under_the_mask_is_packed(
    %x: !c, %d: !c {cel.parameter = "d"}, %m: !m {cel.parameter = "m"}) -> !c {
  %0 = cel.ft %x axes [0] : !c
  %1 = cel.sub %0, %d : !c
  %2 = cel.project %m, %1 : !c
  %3 = cel.ift %2 axes [0] : !c
  return %3 : !c
}

// CHECK-LABEL: func @data_outside_the_mask_is_not
// CHECK-NOT: packed
func.func @data_outside_the_mask_is_not(
    %x: !c, %d: !c {cel.parameter = "d"}, %m: !m {cel.parameter = "m"}) -> !c {
  %0 = cel.ft %x axes [0] : !c
  %1 = cel.project %m, %0 : !c
  %2 = cel.sub %1, %d : !c
  %3 = cel.ift %2 axes [0] : !c
  return %3 : !c
}
