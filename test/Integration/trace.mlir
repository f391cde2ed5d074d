// A hand-scheduled stream, whose trace shows each call on its own core.

// RUN: cel-run %s --input p=3 --trace=%t.json | FileCheck %s --check-prefix=RESULT
// RUN: FileCheck %s < %t.json
// RUN: cel-run %s --input p=3 --dispatcher --trace=%t.json | FileCheck %s --check-prefix=RESULT
// RUN: FileCheck %s --implicit-check-not='"thread":0' < %t.json
// RUN: not cel-run %s --input p=3 --trace=%t.none/trace.json 2>&1 | FileCheck %s --check-prefix=FOLDER

// RESULT: 81
// FOLDER: trace.json': No such file or directory

// CHECK: {"traceEvents":[{"args":{"name":"core 0"},"name":"thread_name","ph":"M","pid":0,"tid":0},
// CHECK-SAME: "operation":0,{{[^}]*}}},"cat":"prepare","dur":{{[0-9.e-]+}},"name":"square","ph":"X","pid":0,"tid":0,"ts":
// CHECK-SAME: "name":"core 2"
// CHECK-SAME: "operation":1,{{[^}]*}}},"cat":"evaluate",{{[^}]*}}"tid":2,"ts":{{[0-9.e-]+}}}]}

avop.buffer @p parameter label "p" bytes 8 : tensor<f64>
avop.buffer @q prepared bytes 8
avop.buffer @y result bytes 8 : tensor<f64>

func.func @square(%from: memref<1xf64>, %to: memref<1xf64>) {
  %x = affine.load %from[0] : memref<1xf64>
  %y = arith.mulf %x, %x : f64
  affine.store %y, %to[0] : memref<1xf64>
  return
}

avop.stream @prepare prepares [@p] cores 1 depth 1 {
  avop.run @square [] core 0 [#avop.box<read @p at 0 sizes [8] strides [1]>,
                              #avop.box<write @q at 0 sizes [8] strides [1]>]
}
avop.stream @evaluate cores 3 depth 2 {
  avop.nop core 1
  avop.run @square [] core 2 [#avop.box<read @q at 0 sizes [8] strides [1]>,
                              #avop.box<write @y at 0 sizes [8] strides [1]>]
}
