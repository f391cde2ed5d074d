// RUN: cel-opt %s --plan-overwrite-tiles | FileCheck %s
!m = memref<512x4096xf32>
!t = tensor<512x4096xf32>

// CHECK-LABEL: func @the_output_takes_the_place_of_the_input
// CHECK: %[[WHOLE:.*]] = plan.alloc
// CHECK-NOT: plan.alloc
// CHECK: plan.loop
// CHECK: %[[TILE:.*]] = plan.alloc[%{{.*}}] on [0]
// CHECK: plan.accumulate %{{.*}}, %[[TILE]]
// CHECK: plan.read %[[TILE]]
// CHECK-NEXT: plan.write %{{.*}}, %[[WHOLE]]
// CHECK: plan.read %[[WHOLE]]
func.func @the_output_takes_the_place_of_the_input(%x: !m {cel.variable = "x"}, %y: !m {plan.result})
    attributes {plan.width = 16} {
  %in = plan.alloc lanes 1 order [0, 1] : !m
  %out = plan.alloc lanes 1 order [0, 1] : !m
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %x : !m -> !t
    plan.write %a, %in : !t, !m
  }
  plan.loop 512 by 1 chunks 8 {
  ^bb0(%i: index):
    plan.stage map [32, 512, 4096] [%i] on [1] lanes 2 order [1, 2, 0] {
      %a = plan.read %in : !m -> !t
      %b = cel.broadcast %a axes [1, 2] : !t -> tensor<32x512x4096xf32>
      %c = cel.sin %b : tensor<32x512x4096xf32>
      plan.accumulate %c, %out axes [0] : tensor<32x512x4096xf32>, !m
    }
  }
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %out : !m -> !t
    plan.write %a, %y : !t, !m
  }
  return
}

// CHECK-LABEL: func @an_input_that_is_read_later_stays
// CHECK-NOT: plan.alloc[
func.func @an_input_that_is_read_later_stays(%x: !m {cel.variable = "x"}, %y: !m {plan.result})
    attributes {plan.width = 16} {
  %in = plan.alloc lanes 1 order [0, 1] : !m
  %out = plan.alloc lanes 1 order [0, 1] : !m
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %x : !m -> !t
    plan.write %a, %in : !t, !m
  }
  plan.loop 512 by 1 chunks 8 {
  ^bb0(%i: index):
    plan.stage map [32, 512, 4096] [%i] on [1] lanes 2 order [1, 2, 0] {
      %a = plan.read %in : !m -> !t
      %b = cel.broadcast %a axes [1, 2] : !t -> tensor<32x512x4096xf32>
      %c = cel.sin %b : tensor<32x512x4096xf32>
      plan.accumulate %c, %out axes [0] : tensor<32x512x4096xf32>, !m
    }
  }
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %in : !m -> !t
    plan.write %a, %y : !t, !m
  }
  return
}

// CHECK-LABEL: func @a_light_loop_gets_no_copy
// CHECK-NOT: plan.alloc[
func.func @a_light_loop_gets_no_copy(%x: !m {cel.variable = "x"}, %y: !m {plan.result})
    attributes {plan.width = 16} {
  %in = plan.alloc lanes 1 order [0, 1] : !m
  %out = plan.alloc lanes 1 order [0, 1] : !m
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %x : !m -> !t
    plan.write %a, %in : !t, !m
  }
  plan.loop 512 by 1 chunks 8 {
  ^bb0(%i: index):
    plan.stage map [2, 512, 4096] [%i] on [1] lanes 2 order [1, 2, 0] {
      %a = plan.read %in : !m -> !t
      %b = cel.broadcast %a axes [1, 2] : !t -> tensor<2x512x4096xf32>
      %c = cel.sin %b : tensor<2x512x4096xf32>
      plan.accumulate %c, %out axes [0] : tensor<2x512x4096xf32>, !m
    }
  }
  plan.stage map [512, 4096] lanes 1 order [0, 1] {
    %a = plan.read %out : !m -> !t
    plan.write %a, %y : !t, !m
  }
  return
}
