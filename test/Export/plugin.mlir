// RUN: mlir-opt %s --load-dialect-plugin=%build/lib/CELPlugin.so --canonicalize | FileCheck %s
// CHECK: func.func @round_trip(%[[X:.*]]: tensor
// CHECK-NEXT: return %[[X]]
!line = tensor<8xcomplex<f32>>
func.func @round_trip(%x: !line) -> !line {
  %0 = cel.ft %x axes [0] : !line
  %1 = cel.ift %0 axes [0] : !line
  return %1 : !line
}

// The whole pipeline gives what it does in cel-opt, and mixes with upstream's passes.
// RUN: mlir-opt %S/Inputs/phase.mlir --load-dialect-plugin=%build/lib/CELPlugin.so \
// RUN:   --load-pass-plugin=%build/lib/CELPlugin.so \
// RUN:   --pass-pipeline='builtin.module(strip-debuginfo,cel-pipeline{cores=2})' -o %t.plugin
// RUN: cel-opt %S/Inputs/phase.mlir --cel-pipeline=cores=2 | diff - %t.plugin

// RUN: mlir-opt %source/test/Integration/stream.mlir --load-dialect-plugin=%build/lib/CELPlugin.so \
// RUN:   --pass-pipeline='builtin.module(avop-map-memory,avop-schedule{cores=2},avop-verify)' \
// RUN:   | FileCheck %s --check-prefix=AVOP
// AVOP: avop.stream {{.*}} cores 2
