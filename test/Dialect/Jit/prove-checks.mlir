// RUN: cel-opt %s --split-input-file --jit-forward --jit-prove-checks | FileCheck %s

// CHECK-LABEL: func @static
// CHECK-NOT: jit.
// CHECK: jit.index %{{.*}} site 2 nonnegative ordered
// CHECK-NOT: jit.
// CHECK: jit.index %{{.*}} site 4{{$}}
// CHECK-NOT: jit.index
func.func @static() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 8 : index
  scf.for %i = %c0 to %n step %c1 {
    %here = jit.index %i, %n site 0
    %next = jit.exact add %i, %c1 site 1
    %past = jit.index %next, %n site 2
    %previous = jit.exact sub %i, %c1 site 3
    %wrapped = jit.index %previous, %n site 4
    %again = jit.index %previous, %n site 5
    %inside = arith.cmpi slt, %next, %n : index
    scf.if %inside {
      %guarded = jit.index %next, %n site 6
    }
  }
  return
}

// -----

// CHECK-LABEL: func @moves_to_the_entry
// CHECK: jit.fail site -1
// CHECK: scf.for
// CHECK-NOT: jit.index
module attributes {jit.assume = 2} {
  func.func @moves_to_the_entry(%n: index {jit.small}, %size: index {jit.small}) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    scf.for %i = %c0 to %n step %c1 {
      %k = jit.index %i, %size site 0
    }
    return
  }
}
