//===- Forall.cpp - Loops that the threads of a GPU share -----------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"

using namespace mlir;
using namespace mlir::avop;

Launch Launch::of(Operation *kernel) {
  auto blocks = kernel->getAttrOfType<IntegerAttr>(blocksAttrName);
  auto threads = kernel->getAttrOfType<IntegerAttr>(threadsAttrName);
  return blocks && threads ? Launch{blocks.getInt(), threads.getInt()}
                           : Launch();
}

LogicalResult ForallOp::verify() {
  if (getBody()->getNumArguments() != getExtents().size() ||
      !llvm::all_of(getBody()->getArgumentTypes(), llvm::IsaPred<IndexType>))
    return emitOpError("needs an argument of type index for each extent");
  int64_t trips = 1;
  for (int64_t extent : getExtents())
    if (extent < 1 || llvm::MulOverflow(trips, extent, trips) ||
        trips > maxBytes)
      return emitOpError("needs positive extents, with a product up to 2^56");

  Operation *outer = (*this)->getParentOp();
  if (getLevel() != Level::threads) {
    if (!isa<func::FuncOp>(outer) || Launch::of(outer).threads == 0)
      return emitOpError() << "must stand directly in a function with "
                           << blocksAttrName << " and " << threadsAttrName;
    return success();
  }
  // All threads of the block must come to the barrier at its end.
  while (isa<affine::AffineForOp>(outer) &&
         cast<affine::AffineForOp>(outer).hasConstantBounds())
    outer = outer->getParentOp();
  if (auto loop = dyn_cast<ForallOp>(outer);
      !loop || loop.getLevel() != Level::blocks)
    return emitOpError("must stand in a loop of blocks, with only loops of "
                       "constant bounds between");
  return success();
}
