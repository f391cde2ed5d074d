// An installed CEL works from wherever it is moved to.
// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: cmake --install %build --prefix first > installed.txt && mv first moved
// RUN: cmake -S %S/Inputs/consumer -B build -G Ninja -DCMAKE_PREFIX_PATH=%t/moved \
// RUN:   -DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++
// RUN: cmake --build build

// RUN: ./build/phase | FileCheck %s --check-prefix=RUNTIME
// RUNTIME: value [[VALUE:[0-9.]+]], expected [[VALUE]]; 240 of 240 derivatives agree

// RUN: ./build/embed | FileCheck %s --check-prefix=COMPILER
// COMPILER: ft of rank 1
// COMPILER-NEXT: <input>:1:1: custom op 'nonsense' is unknown
// COMPILER: conjugate gradients need a quadratic objective
// COMPILER-NEXT: minimiser 2.5000 {{-?}}0.0000

// RUN: FileCheck %s --check-prefix=PLUGIN < build/checked.mlir
// PLUGIN: cel.ft
