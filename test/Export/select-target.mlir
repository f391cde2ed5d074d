// RUN: cel-opt %s --cel-select-target=cpu=x86-64-v4 | FileCheck %s --check-prefix=WIDE
// RUN: cel-opt %s --cel-select-target=cpu=haswell | FileCheck %s --check-prefix=AVX2
// RUN: cel-opt %s --cel-select-target=triple=aarch64-linux-gnu \
// RUN:   | cel-opt --cel-select-target=name=scan | FileCheck %s --check-prefix=ARM
// RUN: sed s/sse.sfence/sse2.pause/ %s | not cel-opt --cel-select-target=triple=aarch64 2>&1 \
// RUN:   | FileCheck %s --check-prefix=INTRINSIC

// WIDE: llvm.target_triple = "x86_64-unknown-linux-gnu"
// WIDE: llvm.func @_ZGVeN8v_sin(
// WIDE: llvm.func @kernel
// WIDE-SAME: prefer_vector_width = "512"
// WIDE-SAME: "+avx512f"
// WIDE: llvm.x86.sse.sfence

// AVX2-NOT: _ZGVeN8v_sin
// AVX2-COUNT-2: llvm.call @_ZGVdN4v_sin(
// AVX2-NOT: llvm.call @
// AVX2: llvm.return
// AVX2: @cel.cpu_features("sse3,ssse3,sse4.1,sse4.2,popcnt,avx,avx2,fma,f16c,bmi,bmi2,lzcnt\00")

// A later run keeps the target.
// ARM: llvm.target_triple = "aarch64-unknown-linux-gnu"
// ARM-COUNT-8: llvm.call @sin(
// ARM-NOT: sfence
// ARM: @cel.cpu_features("\00")
// ARM: llvm.mlir.global external constant @scan_program

// INTRINSIC: error: llvm.x86.sse2.pause does not exist on aarch64

llvm.func @_ZGVeN8v_sin(vector<8xf64>) -> vector<8xf64>
llvm.func @kernel(%x: vector<8xf64>) -> vector<8xf64> {
  %y = llvm.call @_ZGVeN8v_sin(%x) : (vector<8xf64>) -> vector<8xf64>
  llvm.call_intrinsic "llvm.x86.sse.sfence"() : () -> ()
  llvm.return %y : vector<8xf64>
}
llvm.mlir.global internal constant @cel.cpu_features("\00")
llvm.mlir.global external constant @cel_program() : !llvm.ptr {
  %features = llvm.mlir.addressof @cel.cpu_features : !llvm.ptr
  llvm.return %features : !llvm.ptr
}
