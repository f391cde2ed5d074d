// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cel-opt --cel-pipeline %S/Inputs/phase.mlir -o lowered.mlir
// RUN: cel-translate --mlir-to-c-header lowered.mlir -o phase.h
// RUN: %cc -I. -c %S/Inputs/phase.c -o main.o

// The module says which CPU it is for, so llc needs no option.
// RUN: mlir-translate --mlir-to-llvmir lowered.mlir | llc -filetype=obj -o phase.o
// RUN: clang -no-pie main.o phase.o %link -o fixed && ./fixed | FileCheck %s

// RUN: cel-opt --cel-pipeline='cores=3 cpu=x86-64' %S/Inputs/phase.mlir \
// RUN:   | mlir-translate --mlir-to-llvmir | llc -filetype=obj -relocation-model=pic -o pic.o
// RUN: clang main.o pic.o %link -o pic && ./pic | FileCheck %s

// CHECK: value [[VALUE:[0-9.]+]], expected [[VALUE]]; 240 of 240 derivatives agree
