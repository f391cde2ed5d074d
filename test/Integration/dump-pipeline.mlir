// The printed pipeline names only registered passes, and gives the same code when it is run.
//
// RUN: cel-opt %s --cel-pipeline='cpu=x86-64-v3 cores=2' --dump-pass-pipeline -o %t.first 2> %t.dump
// RUN: FileCheck %s < %t.dump
// RUN: tail -n +2 %t.dump > %t.passes
// RUN: sh -c 'cel-opt %s --pass-pipeline="$(cat %t.passes)" -o %t.second'
// RUN: diff %t.first %t.second
// RUN: sh -c 'cel-opt %S/pipeline.mlir --pass-pipeline="$(cat %t.passes)" -o %t.second'
// RUN: cel-opt %S/pipeline.mlir --cel-pipeline='cpu=x86-64-v3 cores=2' | diff - %t.second

// CHECK: cel-set-target{{.*}}vector-bits=256
// CHECK: cel-gradient-pipeline
// CHECK: plan-pipeline
// CHECK: cel-backend-pipeline{cores=2}
!field = tensor<24xf32>
func.func @loop(%x: !field {cel.variable = "x"}) -> tensor<f32> attributes {cel.objective} {
  %last = cel.iterate 5 states(%x : !field) -> !field {
  ^bb0(%u: !field):
    %v = cel.sin %u : !field
    cel.yield %v : !field
  }
  %f = cel.dot %last, %last : !field
  return %f : tensor<f32>
}
