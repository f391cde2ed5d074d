// RUN: cel-opt %s --convert-avop-to-llvm | FileCheck %s --implicit-check-not=avop.

avop.buffer @x variable label "x" bytes 64 : tensor<16xf32>
avop.buffer @t temporary bytes 64 at 0
avop.buffer @u temporary bytes 64 at 64

// Two arguments that are always one buffer become one pointer.
// CHECK-LABEL: llvm.func internal @update(
// CHECK-SAME: %{{.*}}: i64, %{{.*}}: !llvm.ptr {llvm.noalias}, %[[T:.*]]: !llvm.ptr {llvm.noalias}, %[[AGAIN:.*]]: !llvm.ptr {llvm.noalias})
// CHECK-NOT: %[[AGAIN]]
// CHECK: %[[ADDRESS:.*]] = llvm.getelementptr inbounds
// CHECK: llvm.load %[[ADDRESS]] {alignment = 4 : i64} : !llvm.ptr -> vector<16xf32>
// CHECK-NOT: %[[AGAIN]]
// CHECK: llvm.return
func.func @update(%i: index, %x: memref<16xf32>, %t: memref<16xf32>, %again: memref<16xf32>) {
  %v = vector.load %x[%i] : memref<16xf32>, vector<16xf32>
  vector.store %v, %again[%i] {nontemporal = true} : memref<16xf32>, vector<16xf32>
  return
}

// Two that are only sometimes one buffer may alias.
// CHECK-LABEL: llvm.func internal @sometimes(
// CHECK-NOT: noalias
// CHECK: llvm.return
func.func @sometimes(%a: memref<16xf32>, %b: memref<16xf32>) { return }

// CHECK-LABEL: llvm.func internal @update.entry(
// CHECK: llvm.call @update(
// CHECK-NEXT: llvm.call_intrinsic "llvm.x86.sse.sfence"
// CHECK-COUNT-2: llvm.call @sometimes(
// CHECK-NOT: sfence

// Rows of core, kernel and the place of the indices.
// CHECK: @cel.ops(dense<[1, 0, 1, 1, -1, 0, 0, 1, 2, 0, 2, 2]> : tensor<12xi64>)
// CHECK: llvm.mlir.global external constant @cel_program()
#x = #avop.box<read @x at 0 sizes [64] strides [1]>
#t = #avop.box<write @t at 0 sizes [64] strides [1]>
#u = #avop.box<write @u at 0 sizes [64] strides [1]>
avop.stream @evaluate cores 2 depth 1 {
  avop.run @update [0] core 1 [#x, #t, #t]
  avop.nop core 1
  avop.run @sometimes [] core 0 [#t, #t]
  avop.run @sometimes [] core 0 [#t, #u]
}
