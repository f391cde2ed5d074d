// RUN: cel-opt %s --plan-order-phases | FileCheck %s
!field = tensor<4xf64>
!buffer = memref<4xf64>

// What a message needs, then other work, and last what needs the answer.
// CHECK-LABEL: func @work_goes_between_a_send_and_its_answer
// CHECK: cel.sin
// CHECK: cel.cos
// CHECK: cel.exp
// CHECK: cel.neg
func.func @work_goes_between_a_send_and_its_answer(
    %x: !buffer {cel.variable = "x"},
    %in: !buffer {cel.variable = "in", plan.ready = 1},
    %late: !buffer {plan.result}, %free: !buffer {plan.result},
    %out: !buffer {plan.result, plan.due = 0, plan.deferred}) {
  %t = plan.alloc : !buffer
  plan.stage map [4] {
    %0 = plan.read %in : !buffer -> !field
    %1 = cel.neg %0 : !field
    plan.write %1, %late : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.exp %0 : !field
    plan.write %1, %free : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.sin %0 : !field
    plan.write %1, %t : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %t : !buffer -> !field
    %1 = cel.cos %0 : !field
    plan.write %1, %out : !field, !buffer
  }
  return
}

// A later message's work waits for its round, unless a sum needs it sooner.
// CHECK-LABEL: func @work_waits_until_it_is_due
// CHECK: cel.cos
// CHECK: cel.neg
// CHECK: cel.sin
func.func @work_waits_until_it_is_due(
    %x: !buffer {cel.variable = "x"},
    %in: !buffer {cel.variable = "in", plan.ready = 1},
    %answer: !buffer {plan.result},
    %term: !buffer {plan.result, plan.due = 0},
    %first: !buffer {plan.result, plan.due = 2, plan.deferred},
    %second: !buffer {plan.result, plan.due = 2, plan.deferred}) {
  plan.stage map [4] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.sin %0 : !field
    plan.write %1, %first : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %in : !buffer -> !field
    %1 = cel.neg %0 : !field
    plan.write %1, %answer : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.cos %0 : !field
    plan.write %1, %term : !field, !buffer
    plan.write %1, %second : !field, !buffer
  }
  return
}

// CHECK-LABEL: func @one_process_keeps_its_order
// CHECK: cel.neg
// CHECK: cel.exp
func.func @one_process_keeps_its_order(
    %x: !buffer {cel.variable = "x"}, %in: !buffer {cel.variable = "in"},
    %late: !buffer {plan.result}, %free: !buffer {plan.result}) {
  plan.stage map [4] {
    %0 = plan.read %in : !buffer -> !field
    %1 = cel.neg %0 : !field
    plan.write %1, %late : !field, !buffer
  }
  plan.stage map [4] {
    %0 = plan.read %x : !buffer -> !field
    %1 = cel.exp %0 : !field
    plan.write %1, %free : !field, !buffer
  }
  return
}
