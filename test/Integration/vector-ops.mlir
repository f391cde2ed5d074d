// The vector operations that kernels use, at 512 bits whatever the CPU has.

// RUN: cel-run %s --input x=1,2,3,4,5,6,7,8 | FileCheck %s
// RUN: cel-run %s --input x=1,2,3,4,5,6,7,8 --cpu x86-64 | FileCheck %s

!v = vector<8xf64>
!row = memref<8xf64>
!mask = vector<8xi1>

avop.buffer @x variable label "x" bytes 64 : tensor<8xf64>
avop.buffer @a result bytes 64 : tensor<8xf64>
avop.buffer @b result bytes 64 : tensor<8xf64>
avop.buffer @c result bytes 64 : tensor<8xf64>
avop.buffer @d result bytes 64 : tensor<8xf64>

func.func private @exp2(f64) -> f64

func.func @kernel(%n: index, %x: !row, %a: !row, %b: !row, %c: !row, %d: !row,
                  %d.again: !row) {
  %c0 = arith.constant 0 : index
  %minus = arith.constant dense<-1.0> : !v
  %reversed = arith.constant dense<[7, 6, 5, 4, 3, 2, 1, 0]> : vector<8xi32>
  %odd = arith.constant dense<[false, true, false, true, false, true, false, true]> : !mask
  %all = vector.constant_mask [8] : !mask
  %step = vector.step : vector<8xindex>
  %limit = vector.broadcast %n : index to vector<8xindex>
  %head = arith.cmpi slt, %step, %limit : vector<8xindex>
  memref.prefetch %x[%c0], read, locality<3>, data : !row

  // CHECK: [-1, -1, -1, -1, -1, 3, 2, 1]
  %0 = vector.maskedload %x[%c0], %head, %minus : !row, !mask, !v into !v
  vector.scatter %a[%c0][%reversed], %all, %0 : !row, vector<8xi32>, !mask, !v

  // CHECK-NEXT: [7, 5, 3, 1, -1, -1, -1, -1]
  %1 = vector.gather %x[%c0][%reversed], %all, %minus : !row, vector<8xi32>, !mask, !v into !v
  vector.store %minus, %b[%c0] : !row, !v
  vector.compressstore %b[%c0], %odd, %1 : !row, !mask, !v

  // CHECK-NEXT: [-8, -7, -6, 2, -1, 3, -1, 4]
  %2 = vector.expandload %x[%c0], %odd, %minus : !row, !mask, !v into !v
  vector.store %2, %c[%c0] : !row, !v
  %negative = math.copysign %1, %minus : !v
  %first = vector.create_mask %n : !mask
  vector.maskedstore %c[%c0], %first, %negative : !row, !mask, !v

  // A buffer that is passed twice is still one buffer.
  // CHECK-NEXT: [16, 1, 1, 2, 8, 7, 6, 2]
  %bits = vector.bitcast %odd : !mask to vector<1xi8>
  %byte = vector.extract %bits[0] : i8 from vector<1xi8>
  %count = math.ctpop %byte : i8
  %four = arith.uitofp %count : i8 to f64
  %power = func.call @exp2(%four) : (f64) -> f64
  %3 = vector.shuffle %2, %1 [0, 1, 2, 3, 8, 9, 10, 7] : !v, !v
  %4 = math.absf %3 : !v
  %root = math.sqrt %four : f64
  %5 = vector.insert %root, %4[7] : f64 into !v
  memref.store %power, %d[%c0] : !row
  %stored = memref.load %d.again[%c0] : !row
  vector.store %5, %d[%c0] : !row, !v
  // More iterations than the stack has room for, unless the alloca moves.
  affine.for %i = 0 to 100000 {
    %slot = memref.alloca() : memref<1024xf64>
    %j = affine.min affine_map<(i)[n] -> (i, n)>(%i)[%n]
    memref.store %stored, %slot[%j] : memref<1024xf64>
    %start = arith.cmpi eq, %i, %c0 : index
    scf.if %start {
      %back = memref.load %slot[%c0] : memref<1024xf64>
      memref.store %back, %d.again[%c0] : !row
    }
  }
  return
}

avop.stream @evaluate {
  avop.run @kernel [3] [#avop.box<read @x at 0 sizes [64] strides [1]>,
                        #avop.box<write @a at 0 sizes [64] strides [1]>,
                        #avop.box<write @b at 0 sizes [64] strides [1]>,
                        #avop.box<write @c at 0 sizes [64] strides [1]>,
                        #avop.box<write @d at 0 sizes [64] strides [1]>,
                        #avop.box<write @d at 0 sizes [8] strides [1]>]
}
