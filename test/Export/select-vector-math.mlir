// RUN: cel-opt %s --cel-select-vector-math=vector-bits=512 | FileCheck %s --check-prefixes=ALL,WIDE
// RUN: cel-opt %s --cel-select-vector-math=vector-bits=256 | FileCheck %s --check-prefixes=ALL,AVX2
// RUN: cel-opt %s --cel-select-vector-math | FileCheck %s --check-prefixes=ALL,SCALAR

// ALL-NOT: _LLVM_
// WIDE-COUNT-2: llvm.call @_ZGVeN8v_cos(
// AVX2-COUNT-4: llvm.call @_ZGVdN4v_cos(
// SCALAR-COUNT-16: llvm.call @cos(
// libmvec has no form of 64 bits, and none of fmod.
// ALL-COUNT-2: llvm.call @expf(
// ALL-COUNT-16: llvm.call @fmod(
// ALL-NOT: llvm.call

llvm.func @_ZGV_LLVM_N16v_cos(vector<16xf64>) -> vector<16xf64>
llvm.func @_ZGV_LLVM_N2v_expf(vector<2xf32>) -> vector<2xf32>
llvm.func @_ZGV_LLVM_N16vv_fmod(vector<16xf64>, vector<16xf64>) -> vector<16xf64>
llvm.func @kernel(%x: vector<16xf64>, %y: vector<2xf32>) {
  %0 = llvm.call @_ZGV_LLVM_N16v_cos(%x) : (vector<16xf64>) -> vector<16xf64>
  %1 = llvm.call @_ZGV_LLVM_N2v_expf(%y) : (vector<2xf32>) -> vector<2xf32>
  %2 = llvm.call @_ZGV_LLVM_N16vv_fmod(%x, %0) : (vector<16xf64>, vector<16xf64>) -> vector<16xf64>
  llvm.return
}
