//===- Absorb.h - Merges modules of the LLVM dialect ------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_ABSORB_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_ABSORB_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/IR/BuiltinOps.h"

namespace mlir::avop {

/// Moves the symbols of the named module `source` into the module of `symbols`,
/// each as `MODULE.NAME`. Only the functions of libraries keep their names.
inline void absorb(SymbolTable &symbols, ModuleOp source) {
  DenseMap<StringAttr, StringAttr> names;
  SmallVector<Operation *> moved;
  for (auto symbol : source.getOps<SymbolOpInterface>()) {
    StringAttr name = symbol.getNameAttr();
    auto function = dyn_cast<LLVM::LLVMFuncOp>(*symbol);
    if (!function || !function.isExternal())
      symbol.setName(StringAttr::get(
          name.getContext(), *source.getName() + "." + name.getValue()));
    else if (symbols.lookup<LLVM::LLVMFuncOp>(name))
      continue;
    moved.push_back(symbol);
    names[name] = symbol.getNameAttr();
  }
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr reference) {
    return FlatSymbolRefAttr::get(
        names.lookup_or(reference.getAttr(), reference.getAttr()));
  });
  replacer.recursivelyReplaceElementsIn(source);
  for (Operation *op : moved) {
    op->remove();
    symbols.insert(op);
  }
}

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_ABSORB_H
