// RUN: split-file %s %t
// RUN: cel-opt %t/model.mlir --cel-rules=%t/good.pdll | FileCheck %s
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/syntax.pdll 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/absent.pdll 2>&1 | FileCheck %s --check-prefix=ABSENT
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/typo.pdll 2>&1 | FileCheck %s --check-prefix=TYPO
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/native.pdll 2>&1 | FileCheck %s --check-prefix=NATIVE
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/invalid.pdll 2>&1 | FileCheck %s --check-prefix=INVALID
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/grows.pdll 2>&1 | FileCheck %s --check-prefix=ENDLESS
// RUN: not cel-opt %t/model.mlir --cel-rules=%t/undone.pdll 2>&1 | FileCheck %s --check-prefix=ENDLESS

//--- model.mlir
func.func @model(%x: tensor<4xf64>) -> tensor<4xf64> {
  %0 = cel.neg %x : tensor<4xf64>
  %1 = cel.exp %0 : tensor<4xf64>
  %2 = cel.log %1 : tensor<4xf64>
  %3 = cel.neg %2 : tensor<4xf64>
  return %3 : tensor<4xf64>
}

//--- good.pdll
// The rule lets a built-in one cancel the negations.
// CHECK: func @model
// CHECK-NEXT: return %arg0
Pattern LogOfExp => replace op<cel.log>(op<cel.exp>(x: Value)) with x;

//--- syntax.pdll
// SYNTAX: cannot compile the rules in {{.*}}syntax.pdll:3:{{.*}}undefined reference to `y`
// ABSENT: cannot compile the rules in {{.*}}absent.pdll{{.*}}No such file
Pattern Unbound => replace op<cel.log>(x: Value) with y;

//--- typo.pdll
// TYPO: typo.pdll:2:{{.*}} rule names 'cel.lgo'; expected a cel op
Pattern Typo => replace op<cel.lgo>(x: Value) with x;

//--- native.pdll
// NATIVE: rule calls native code; expected only PDLL
Constraint Positive(x: Value);
Pattern Native => replace op<cel.log>(x: Positive) with x;

//--- invalid.pdll
// INVALID: invalid.pdll:3:{{.*}} rule 'Conjugate' built invalid IR
// INVALID: 'cel.conj' op operand #0 must be
Pattern Conjugate => replace op<cel.log>(x: Value) with op<cel.conj>(x);

//--- grows.pdll
// ENDLESS: rule 'Endless' never settles
Pattern Endless => replace op<cel.log>(x: Value) with op<cel.log>(op<cel.abs>(x));

//--- undone.pdll
Pattern Endless => replace op<cel.exp>(op<cel.neg>(x: Value))
  with op<cel.exp>(op<cel.neg>(op<cel.neg>(op<cel.neg>(x))));
