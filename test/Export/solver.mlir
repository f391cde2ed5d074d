// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cel-opt --cel-build-solver %s -o solver.mlir
// RUN: cel-translate --mlir-to-object --name=shrink solver.mlir -o shrink.o
// RUN: cel-translate --mlir-to-c-header --name=shrink solver.mlir -o shrink.h
// RUN: %cc -I. -c %S/Inputs/shrink.c -o main.o
// RUN: clang main.o shrink.o %link -o shrink && ./shrink | FileCheck %s
// CHECK: 2.500 -1.500, zeros 1, FISTA 1

// RUN: llvm-nm --defined-only --extern-only --just-symbol-name shrink.o \
// RUN:   | FileCheck %s --check-prefix=SYMBOLS --implicit-check-not={{.}}
// SYMBOLS: shrink_diagonal_program
// SYMBOLS: shrink_penalty_program
// SYMBOLS: shrink_program
// SYMBOLS: shrink_smooth_program
// SYMBOLS: shrink_solver

// The linked module is in the LLVM dialect, so the stock tools take it.
// RUN: cel-opt solver.mlir -o linked.mlir \
// RUN:   --pass-pipeline='builtin.module(builtin.module(cel-pipeline{name=shrink}),cel-link-solver)'
// RUN: mlir-translate --mlir-to-llvmir linked.mlir | llc -filetype=obj -relocation-model=pic -o stock.o
// RUN: clang main.o stock.o %link -o stock && ./stock | FileCheck %s
// RUN: cel-translate --mlir-to-c-header linked.mlir | diff - shrink.h

// RUN: not cel-translate --mlir-to-object --name=other linked.mlir 2>&1 | FileCheck %s --check-prefix=NAMED
// NAMED: error: the solver is already linked under another name
// RUN: not cel-opt --cel-link-solver solver.mlir 2>&1 | FileCheck %s --check-prefix=EARLY
// EARLY: error: expected a module @whole in the LLVM dialect

func.func @f(%x: tensor<4xf32> {cel.variable = "x"}, %y: tensor<4xf32> {cel.parameter = "y"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.sub %x, %y : tensor<4xf32>
  %fit = cel.dot %r, %r : tensor<4xf32>
  %a = cel.abs %x : tensor<4xf32>
  %l1 = cel.reduce %a axes [0] : tensor<4xf32> -> tensor<f32>
  %f = cel.add %fit, %l1 : tensor<f32>
  return %f : tensor<f32>
}
