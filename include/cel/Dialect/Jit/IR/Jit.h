//===- Jit.h - The jit dialect ----------------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_IR_JIT_H
#define CEL_DIALECT_JIT_IR_JIT_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"

#include "cel/Dialect/Jit/IR/JitDialect.h.inc"
#include "cel/Dialect/Jit/IR/JitEnums.h.inc"

#define GET_OP_CLASSES
#include "cel/Dialect/Jit/IR/JitOps.h.inc"

namespace mlir::jit {
constexpr StringLiteral assumeAttrName = "jit.assume";
constexpr StringLiteral journalAttrName = "jit.journal";
constexpr StringLiteral smallAttrName = "jit.small";

/// On a loop to be vectorised: how many iterations run at once.
constexpr StringLiteral lanesAttrName = "jit.lanes";
/// On a loop with lanes: how many iterations of its parent share the registers.
constexpr StringLiteral rowsAttrName = "jit.rows";
/// On a loop to be threaded: the iterations in one block.
constexpr StringLiteral blockAttrName = "jit.block";
/// On a loop whose iterations are independent, but for reductions.
constexpr StringLiteral parallelAttrName = "jit.parallel";
/// On a loop that runs only where a faster copy cannot.
constexpr StringLiteral coldAttrName = "jit.cold";
/// On a threaded loop: each chunk adds to copies of the arrays that it sums
/// into.
constexpr StringLiteral sumsAttrName = "jit.sums";
/// On the loop in a chunk that goes through the blocks dealt to it.
constexpr StringLiteral roundsAttrName = "jit.rounds";
/// On an access or its offset: the axes whose indices only checks keep in
/// range.
constexpr StringLiteral trustedAttrName = "jit.trusted";
} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_IR_JIT_H
