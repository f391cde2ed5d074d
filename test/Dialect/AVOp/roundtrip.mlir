// RUN: cel-opt %s | cel-opt | FileCheck %s

// CHECK: avop.buffer @mask parameter label "mask" bytes 6 : tensor<2x3xi1>
avop.buffer @mask parameter label "mask" bytes 6 : tensor<2x3xi1>
// CHECK: avop.buffer @packed prepared bytes 8192 at 4096 sparse
avop.buffer @packed prepared bytes 8192 at 4096 sparse

func.func private @pack(index, memref<8192xi8>)

// CHECK: avop.stream @prepare prepares [@mask] cores 2 depth 4 {
// CHECK-NEXT: avop.run @pack [7] core 1 [#avop.box<write @packed at 16 sizes [4, 16] strides [64, 1]>]
// CHECK-NEXT: avop.nop core 1
avop.stream @prepare prepares [@mask] cores 2 depth 4 {
  avop.run @pack [7] core 1 [#avop.box<write @packed at 16 sizes [4, 16] strides [64, 1]>]
  avop.nop core 1
}
