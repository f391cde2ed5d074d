// RUN: cel-run %s --input z=1+2j,-0.5-1e-3j,3 | FileCheck %s
// CHECK: [1+2j, -0.5-0.001j, 3+0j]

// RUN: not cel-run %s 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: cel-run: 'z' needs an --input
// RUN: not cel-run %s --input z=1 --input y=1 2>&1 | FileCheck %s --check-prefix=EXTRA
// EXTRA: there is no variable or parameter 'y'
// RUN: not cel-run %s --input z=1,2 2>&1 | FileCheck %s --check-prefix=COUNT
// COUNT: 'z' has 3 elements, but 2 were given
// RUN: not cel-run %s --input z=1+2 2>&1 | FileCheck %s --check-prefix=NUMBER
// NUMBER: '1+2' cannot be an element of 'z'
// RUN: not cel-run %s --input z=1 --cpu pentium 2>&1 | FileCheck %s --check-prefix=CPU
// CPU: unknown CPU 'pentium'

// No CPU has both AMD's FMA4 and Intel's AMX.
// RUN: cel-run %s --input z=1 --cpu bdver4 2> %t || true
// RUN: cel-run %s --input z=1 --cpu sapphirerapids 2>> %t || true
// RUN: FileCheck %s --check-prefix=FEATURES < %t
// FEATURES: cannot run on this machine, which lacks {{.*(fma4|amx)}}

// RUN: printf '\223NUMPY\001\000\072\000' > %t.npy
// RUN: echo "{'descr': '<c8', 'fortran_order': False, 'shape': (3,), }" >> %t.npy
// RUN: not cel-run %s --input z=%t.npy 2>&1 | FileCheck %s --check-prefix=SHORT
// SHORT: has 0 bytes of data; expected 24
// RUN: printf '@@@@@@@@@@@@@@@@@@@@@@@A' >> %t.npy
// RUN: cel-run %s --input z=%t.npy | FileCheck %s --check-prefix=NPY
// NPY: [3.0039215+3.0039215j, 3.0039215+3.0039215j, 3.0039215+12.015686j]

avop.buffer @z variable label "z" bytes 24 : tensor<3xcomplex<f32>>
avop.buffer @copy result bytes 24 : tensor<3xcomplex<f32>>

func.func @duplicate(%n: index, %from: memref<6xf32>, %to: memref<6xf32>) {
  affine.for %i = 0 to %n {
    %x = memref.load %from[%i] : memref<6xf32>
    memref.store %x, %to[%i] : memref<6xf32>
  }
  return
}

avop.stream @evaluate {
  avop.run @duplicate [6] [#avop.box<read @z at 0 sizes [24] strides [1]>,
                        #avop.box<write @copy at 0 sizes [24] strides [1]>]
}
