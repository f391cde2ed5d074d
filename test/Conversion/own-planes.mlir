// RUN: cel-opt %s --cel-distribute='ranks=3 rank=1' --cel-gradient-pipeline --plan-pipeline \
// RUN:   | FileCheck %s

// Rank 1 gathers an image for its coil, and then gets its rows of the sum over coils. Its own
// 960 bytes of each go in no message.
// CHECK-LABEL: avop.stream
// CHECK: avop.signal from 0 tag 0 #avop.box<write @[[IMAGE:[^ ]*]] at 0 sizes [960]
// CHECK-NOT: {{from|to}} 1 tag
// CHECK: avop.signal from 2 tag 0 #avop.box<write @[[IMAGE]] at 1920 sizes [960]
// CHECK-NOT: {{from|to}} 1 tag
// CHECK: avop.send to 0 tag 0 #avop.box<read @[[IMAGE]] at 960 sizes [960]
// CHECK-NOT: {{from|to}} 1 tag
// CHECK: avop.send to 2 tag 1
// CHECK-NOT: {{from|to}} 1 tag
!coils = tensor<3x12x30xcomplex<f32>>
!image = tensor<12x30xcomplex<f32>>
func.func @coils(%x: !image {cel.variable = "x"}, %s: !coils {cel.parameter = "s"}) -> !image {
  %0 = cel.broadcast %x axes [1, 2] : !image -> !coils
  %1 = cel.mul %0, %s : !coils
  %2 = cel.ft %1 axes [1, 2] : !coils
  %3 = cel.reduce %2 axes [0] : !coils -> !image
  return %3 : !image
}
