// A hand-written program: result = sum(sin(x) * weights^2 + table), in four
// chunks. The answer has the same bits however many threads there are.

// RUN: cel-run %s --input x=0,1,2,3,4,5,6,7 --input weights=2 --cores 1 > %t
// RUN: FileCheck %s < %t
// RUN: cel-run %s --input x=0,1,2,3,4,5,6,7 --input weights=2 --cores 3 | diff - %t
// RUN: cel-run %s --input x=0,1,2,3,4,5,6,7 --input weights=2 --cores 64 | diff - %t
// RUN: cel-run %s --input x=0,1,2,3,4,5,6,7 --input weights=2 --cpu x86-64 | FileCheck %s
// RUN: cel-opt %s --cel-pipeline=cores=2 | cel-translate --mlir-to-llvmir | FileCheck %s --check-prefix=LLVM

// 4 * (sin 0 + ... + sin 7) + 4 * (10 + 20)
// CHECK: 122.21493

// LLVM: @cel_program = constant

avop.buffer @x variable label "x" bytes 64 : tensor<8xf64>
avop.buffer @weights parameter label "weights" bytes 64 : tensor<8xf64>
avop.buffer @result result bytes 8 : tensor<f64>
avop.buffer @squares prepared bytes 64
avop.buffer @partials temporary bytes 32
avop.buffer @scratch local bytes 128

memref.global "private" constant @table : memref<2xf64> = dense<[10.0, 20.0]>
func.func private @_ZGVbN2v_sin(vector<2xf64>) -> vector<2xf64>

func.func @square(%in: memref<8xf64>, %out: memref<8xf64>) {
  affine.for %i = 0 to 8 {
    %w = memref.load %in[%i] : memref<8xf64>
    %s = arith.mulf %w, %w : f64
    memref.store %s, %out[%i] : memref<8xf64>
  }
  return
}

func.func @chunk(%k: index, %x: memref<8xf64>, %squares: memref<8xf64>,
                 %scratch: memref<128xi8>, %partials: memref<4xf64>) {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %i = affine.apply affine_map<(k) -> (2 * k)>(%k)
  %view = memref.view %scratch[%c64][] : memref<128xi8> to memref<2xf64>
  %v = vector.load %x[%i] : memref<8xf64>, vector<2xf64>
  %sin = func.call @_ZGVbN2v_sin(%v) : (vector<2xf64>) -> vector<2xf64>
  vector.store %sin, %view[%c0] : memref<2xf64>, vector<2xf64>
  %table = memref.get_global @table : memref<2xf64>
  %a = vector.load %view[%c0] : memref<2xf64>, vector<2xf64>
  %b = vector.load %squares[%i] : memref<8xf64>, vector<2xf64>
  %c = vector.load %table[%c0] : memref<2xf64>, vector<2xf64>
  %terms = math.fma %a, %b, %c : vector<2xf64>
  %sum = vector.reduction <add>, %terms : vector<2xf64> into f64
  memref.store %sum, %partials[%k] : memref<4xf64>
  return
}

func.func @total(%partials: memref<4xf64>, %result: memref<1xf64>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f64
  %sum = affine.for %i = 0 to 4 iter_args(%s = %zero) -> f64 {
    %p = memref.load %partials[%i] : memref<4xf64>
    %next = arith.addf %s, %p : f64
    affine.yield %next : f64
  }
  memref.store %sum, %result[%c0] : memref<1xf64>
  return
}

#scratch = #avop.box<write @scratch at 0 sizes [128] strides [1]>
#x = #avop.box<read @x at 0 sizes [64] strides [1]>
#squares = #avop.box<read @squares at 0 sizes [64] strides [1]>

avop.stream @prepare prepares [@weights] {
  avop.run @square [] [#avop.box<read @weights at 0 sizes [64] strides [1]>,
                       #avop.box<write @squares at 0 sizes [64] strides [1]>]
}

avop.stream @evaluate {
  avop.run @chunk [0] [#x, #squares, #scratch, #avop.box<write @partials at 0 sizes [8] strides [1]>]
  avop.run @chunk [1] [#x, #squares, #scratch, #avop.box<write @partials at 8 sizes [8] strides [1]>]
  avop.run @chunk [2] [#x, #squares, #scratch, #avop.box<write @partials at 16 sizes [8] strides [1]>]
  avop.run @chunk [3] [#x, #squares, #scratch, #avop.box<write @partials at 24 sizes [8] strides [1]>]
  avop.run @total [] [#avop.box<read @partials at 0 sizes [32] strides [1]>,
                      #avop.box<write @result at 0 sizes [8] strides [1]>]
}
