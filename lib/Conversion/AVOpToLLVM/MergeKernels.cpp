//===- MergeKernels.cpp - One copy of kernels that are the same -----------===//
//
// MLIR's pass for duplicate functions would redirect only calls, and the
// streams must keep their names for profiles.
//
//===----------------------------------------------------------------------===//

#include "MergeKernels.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <map>

using namespace mlir;

static size_t hashBody(func::FuncOp function) {
  llvm::hash_code hash =
      llvm::hash_value(function.getFunctionType().getAsOpaquePointer());
  function.getBody().walk([&](Operation *op) {
    hash =
        llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                     op, OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::ignoreHashValue,
                                     OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

static bool areSame(func::FuncOp a, func::FuncOp b) {
  return a.getFunctionType() == b.getFunctionType() &&
         a->getDiscardableAttrDictionary() ==
             b->getDiscardableAttrDictionary() &&
         a.getArgAttrsAttr() == b.getArgAttrsAttr() &&
         OperationEquivalence::isRegionEquivalentTo(
             &a.getBody(), &b.getBody(), OperationEquivalence::IgnoreLocations);
}

DenseMap<StringAttr, StringAttr> avop::mergeKernels(ModuleOp module) {
  DenseSet<StringAttr> called;
  module.walk([&](func::CallOp call) {
    called.insert(call.getCalleeAttr().getAttr());
  });
  DenseMap<StringAttr, StringAttr> merged;
  std::map<size_t, func::FuncOp> kept;
  for (auto function :
       llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
    if (function.isExternal() || called.contains(function.getSymNameAttr()))
      continue;
    auto [first, added] = kept.try_emplace(hashBody(function), function);
    if (!added && areSame(first->second, function)) {
      merged[function.getSymNameAttr()] = first->second.getSymNameAttr();
      function.erase();
    }
  }
  return merged;
}
