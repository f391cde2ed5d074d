//===- UpdateInPlace.cpp - Results that take over an argument's memory ----===//

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_UPDATEINPLACEPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;

/// Whether each element of a buffer is dead once `write` has stored its own.
static bool isUsedUp(ArrayRef<Access> reads, const Access &write) {
  StageOp stage = write.getStage();
  if (reads.empty() || !isa<WriteOp>(write.op) || !write.isIdentity() ||
      write.buffer.getType() != reads.front().buffer.getType() ||
      !getTransforms(stage).empty() || stage.getAcross() || stage.getHalo())
    return false;
  llvm::SetVector<Operation *> users;
  for (const Access &read : reads) {
    if (read.getStage() != stage || !read.isIdentity())
      return false;
    users.insert(read.op);
  }
  for (size_t i = 0; i < users.size(); ++i) {
    if (write.op->isBeforeInBlock(users[i]))
      return false;
    users.insert_range(users[i]->getUsers());
  }
  return true;
}

static SmallVector<int64_t> updateInPlace(func::FuncOp function) {
  auto accesses = getAccessesByBuffer(function);
  SmallVector<Value> results;
  for (Value buffer : function.getArguments())
    if (hasRole(buffer, resultAttrName))
      results.push_back(buffer);
  SmallVector<int64_t> updates(results.size(), -1);
  for (auto [index, buffer] : llvm::enumerate(function.getArguments())) {
    auto takers =
        function.getArgAttrOfType<DenseI64ArrayAttr>(index, cel::spareAttrName);
    for (size_t taker : takers ? takers.asArrayRef() : ArrayRef<int64_t>()) {
      if (taker >= results.size() || updates[taker] >= 0)
        continue;
      SmallVector<Access> uses = accesses.lookup(results[taker]);
      if (uses.empty() || !isUsedUp(accesses.lookup(buffer), uses.front()))
        continue;
      buffer.replaceAllUsesWith(results[taker]);
      updates[taker] = static_cast<int64_t>(index);
      break;
    }
  }
  return updates;
}

namespace {
struct UpdateInPlace : plan::impl::UpdateInPlacePassBase<UpdateInPlace> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (SmallVector<int64_t> updates = updateInPlace(function);
          llvm::count(updates, -1) < std::ssize(updates))
        getOperation()->setAttr(cel::updatesAttrName,
                                DenseI64ArrayAttr::get(&getContext(), updates));
  }
};
} // namespace
