// REQUIRES: aarch64-cross
// The runtime's build is kept from one run to the next.
// RUN: env CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=%source \
// RUN:   cmake -S %source -B %t.runtime -G Ninja -DCEL_RUNTIME_ONLY=ON \
// RUN:   --toolchain %source/cmake/aarch64-linux-gnu.cmake
// RUN: env CCACHE_BASEDIR=%source cmake --build %t.runtime
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cmake --install %t.runtime --prefix arm

// RUN: cel-translate --mlir-to-c-header %S/Inputs/phase.mlir -o phase.h
// RUN: cel-translate --mlir-to-c-header --name=barrier %S/Inputs/barrier.mlir -o barrier.h
// RUN: cel-translate --mlir-to-object --triple=aarch64-linux-gnu --cpu=cortex-a72 --cores=2 \
// RUN:   %S/Inputs/phase.mlir -o phase.o
// RUN: cel-opt --cel-pipeline='triple=aarch64-linux-gnu name=barrier' %S/Inputs/barrier.mlir \
// RUN:   | mlir-translate --mlir-to-llvmir | llc -filetype=obj -relocation-model=pic -o barrier.o

// RUN: llvm-objdump -d phase.o | FileCheck %s --check-prefix=NEON
// NEON: fmla v{{[0-9]+}}.4s

// DEFINE: %{run} = %cc --target=aarch64-linux-gnu -fuse-ld=lld -I. -DBARRIER %S/Inputs/phase.c \
// DEFINE:   phase.o barrier.o -Larm/lib -Wl,-rpath,%t/arm/lib -lCELRuntime -lm -o both \
// DEFINE:   && env OMP_NUM_THREADS=2 qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu cortex-a72 both \
// DEFINE:   | FileCheck %s
// RUN: %{run}
// CHECK: value [[VALUE:[0-9.]+]], expected [[VALUE]]; 240 of 240 derivatives agree
// CHECK-NEXT: minimum 100.000000 from 1.000 to 1.000; success 1

// A module that was lowered for x86 gives the same numbers.
// RUN: cel-opt --cel-pipeline=cpu=x86-64-v4 %S/Inputs/phase.mlir \
// RUN:   | cel-translate --mlir-to-object --mtriple=aarch64-linux-gnu -o phase.o
// RUN: %{run}
