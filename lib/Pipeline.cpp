//===- Pipeline.cpp - From an objective to the LLVM dialect ---------------===//

#include "cel/Pipeline.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

void cel::registerDialects(DialectRegistry &registry) {
  registry.insert<affine::AffineDialect, arith::ArithDialect, avop::AVOpDialect,
                  CelDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}

void cel::registerPasses() {
  registerCanonicalizerPass();
  registerCSEPass();
}
