//===- AssignMemory.cpp - A memory space for each buffer ------------------===//

#include "cel/Dialect/Plan/Analysis/Kernels.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_ASSIGNMEMORYPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

namespace {
struct AssignMemory : mlir::plan::impl::AssignMemoryPassBase<AssignMemory> {
  void runOnOperation() override {
    getOperation().walk([](AllocOp alloc) {
      if (alloc.getSpace())
        return;
      alloc.setSpace(findSpace(alloc));
      if (alloc.getPacked() && canBeChained(alloc))
        alloc.setChained(true);
    });
  }
};
} // namespace
