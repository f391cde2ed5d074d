// Two models link into one program.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cel-translate --mlir-to-object --cores=2 %S/Inputs/phase.mlir -o phase.o
// RUN: cel-translate --mlir-to-c-header %S/Inputs/phase.mlir -o phase.h
// RUN: cel-translate --mlir-to-object --name=barrier %S/Inputs/barrier.mlir -o barrier.o
// RUN: cel-translate --mlir-to-c-header --name=barrier %S/Inputs/barrier.mlir -o barrier.h
// RUN: %cc -I. -DBARRIER -c %S/Inputs/phase.c -o main.o
// RUN: clang main.o phase.o barrier.o %link -o both && ./both | FileCheck %s
// CHECK: value [[VALUE:[0-9.]+]], expected [[VALUE]]; 240 of 240 derivatives agree
// CHECK-NEXT: minimum 100.000000 from 1.000 to 1.000; success 1

// RUN: llvm-nm --defined-only --extern-only --just-symbol-name barrier.o \
// RUN:   | FileCheck %s --check-prefix=SYMBOLS --implicit-check-not={{.}}
// SYMBOLS: barrier_program

// RUN: ldd both | FileCheck %s --check-prefix=NEEDS '--implicit-check-not={{LLVM|MLIR|python}}'
// NEEDS: libCELRuntime.so

// A module that was lowered for wide vectors is still right on a CPU without them.
// RUN: cel-opt --cel-pipeline=cpu=x86-64-v4 %S/Inputs/phase.mlir \
// RUN:   | cel-translate --mlir-to-object --cpu=x86-64 -o narrow.o
// RUN: llvm-objdump -d narrow.o | FileCheck %s --check-prefix=SSE '--implicit-check-not={{%[yz]mm}}'
// RUN: clang main.o narrow.o barrier.o %link -o narrow && ./narrow | FileCheck %s
// SSE: mulps

// RUN: not cel-translate --mlir-to-object --cpu=i386 %S/Inputs/phase.mlir -o bad.o 2>&1 \
// RUN:   | FileCheck %s --check-prefix=CPU
// RUN: not test -e bad.o
// CPU: error: unknown CPU 'i386' for x86_64; expected LLVM's name for one

// RUN: not cel-translate --mlir-to-object --triple=arm64-apple-macos %S/Inputs/phase.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=TRIPLE
// TRIPLE: error: unsupported triple 'arm64-apple-macos'; expected x86_64-linux-gnu or aarch64

// RUN: not cel-translate --mlir-to-c-header '--name=a;b' %S/Inputs/phase.mlir 2>&1 \
// RUN:   | FileCheck %s --check-prefix=NAME
// NAME: error: invalid name 'a;b'; expected a C identifier

// RUN: cel-opt --cel-pipeline %S/Inputs/barrier.mlir \
// RUN:   | not cel-translate --mlir-to-object --cores=2 2>&1 | FileCheck %s --check-prefix=CORES
// CORES: error: the module is already scheduled; give the cores to --cel-pipeline
