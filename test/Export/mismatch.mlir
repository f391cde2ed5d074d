// REQUIRES: qemu-x86_64
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cel-translate --mlir-to-c-header %S/Inputs/phase.mlir -o phase.h
// RUN: %cc -I. -c %S/Inputs/phase.c -o main.o

// RUN: cel-translate --mlir-to-object --cpu=x86-64-v4 %S/Inputs/phase.mlir -o wide.o
// RUN: llvm-objdump -d wide.o | FileCheck %s --check-prefix=WIDE
// RUN: clang main.o wide.o %link -o wide
// RUN: not qemu-x86_64 -cpu Nehalem ./wide | FileCheck %s --check-prefix=CPU
// WIDE: %zmm
// CPU: error: the program uses instructions that this CPU lacks (avx, avx2, fma, {{.*}}, avx512vl)

// RUN: cel-translate --mlir-to-object --cpu=x86-64-v2 %S/Inputs/phase.mlir -o old.o
// RUN: clang main.o old.o %link -o old
// RUN: qemu-x86_64 -cpu Nehalem ./old | FileCheck %s --check-prefix=RUNS
// RUNS: value [[VALUE:[0-9.]+]], expected [[VALUE]]; 240 of 240 derivatives agree

// The version is the program's first member.
// RUN: cel-opt --cel-pipeline %S/Inputs/phase.mlir | mlir-translate --mlir-to-llvmir \
// RUN:   | sed -E '/^@cel_program/s/\{ i64 [0-9]+,/{ i64 999,/' \
// RUN:   | llc -filetype=obj -relocation-model=pic -o future.o
// RUN: clang main.o future.o %link -o future
// RUN: not ./future | FileCheck %s --check-prefix=VERSION
// VERSION: error: the program has format 999, but this runtime reads format {{[0-9]+}}; compile it again
