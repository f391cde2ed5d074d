//===- LoopPasses.h - From time loops to segments ---------------*- C++ -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_H
#define CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "cel/Dialect/Cel/Transforms/LoopPasses.h.inc"

/// On an argument of a segment: the results that may take its memory.
constexpr StringLiteral spareAttrName = "cel.spare";
/// On a segment: for each result, the argument that it updates in place, or -1.
constexpr StringLiteral updatesAttrName = "cel.updates";
/// On a module that is a schedule and its segments, and not one program.
constexpr StringLiteral scheduleAttrName = "cel.schedule";

/// Runs `segments` on a module that is a schedule, and `whole` on any other.
std::unique_ptr<Pass> createBranch(OpPassManager segments, OpPassManager whole);

} // namespace mlir::cel

#endif // CEL_DIALECT_CEL_TRANSFORMS_LOOPPASSES_H
