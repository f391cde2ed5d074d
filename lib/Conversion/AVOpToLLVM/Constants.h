//===- Constants.h - Read-only data in the LLVM dialect ---------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_CONSTANTS_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_CONSTANTS_H

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

namespace mlir::avop {

/// Adds internal constants to a module.
class Constants {
public:
  explicit Constants(SymbolTable &symbols)
      : symbols(symbols),
        b(symbols.getOp()->getLoc(), symbols.getOp()->getContext()) {}

  LLVM::GlobalOp addText(StringRef name, StringRef text) {
    return add(name, LLVM::LLVMArrayType::get(b.getI8Type(), text.size()),
               b.getStringAttr(text));
  }

  /// Null if the table is empty.
  LLVM::GlobalOp addTable(StringRef name, ArrayRef<int64_t> table) {
    if (table.empty())
      return {};
    return add(name, LLVM::LLVMArrayType::get(b.getI64Type(), table.size()),
               b.getI64TensorAttr(table));
  }

  /// `numbers`, and then the address of each of `targets`, which may be null.
  template <typename Targets>
  LLVM::GlobalOp addRecord(StringRef name, ArrayRef<int64_t> numbers,
                           const Targets &targets) {
    Type pointer = LLVM::LLVMPointerType::get(b.getContext());
    SmallVector<Type> members(numbers.size(), b.getI64Type());
    members.append(targets.size(), pointer);
    Type type = LLVM::LLVMStructType::getLiteral(b.getContext(), members);
    if (numbers.empty())
      type = LLVM::LLVMArrayType::get(pointer, targets.size());
    LLVM::GlobalOp global = add(name, type, {});
    b.createBlock(&global.getInitializerRegion());
    Value whole = LLVM::ZeroOp::create(b, type);
    int64_t position = 0;
    auto append = [&](Value member) {
      whole = LLVM::InsertValueOp::create(b, whole, member, ArrayRef(position));
      ++position;
    };
    for (int64_t number : numbers)
      append(LLVM::ConstantOp::create(b, b.getI64Type(), number));
    for (auto target : targets)
      append(target ? Value(LLVM::AddressOfOp::create(b, target))
                    : LLVM::ZeroOp::create(b, pointer));
    LLVM::ReturnOp::create(b, whole);
    return global;
  }

private:
  LLVM::GlobalOp add(StringRef name, Type type, Attribute value) {
    b.clearInsertionPoint();
    auto global = LLVM::GlobalOp::create(b, type, /*isConstant=*/true,
                                         LLVM::Linkage::Internal, name, value);
    symbols.insert(global);
    return global;
  }

  SymbolTable &symbols;
  ImplicitLocOpBuilder b;
};

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_CONSTANTS_H
