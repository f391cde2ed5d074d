//===- Descriptor.h - Buffers and streams as constant data ------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_AVOPTOLLVM_DESCRIPTOR_H
#define CEL_LIB_CONVERSION_AVOPTOLLVM_DESCRIPTOR_H

#include "cel/Dialect/AVOp/Analysis/Transfers.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include <map>

namespace mlir::avop {

/// The tables of cel/Runtime/Program.h.
class Descriptor {
public:
  /// A kernel with one list of buffers: what the runtime calls a kernel.
  struct Entry {
    StringAttr kernel;
    size_t numIndices;
    SmallVector<int64_t> buffers;
  };

  /// Keeps no reference to the operations of `module`.
  explicit Descriptor(ModuleOp module);

  ArrayRef<Entry> getEntries() const { return entries; }

  /// Names a kernel that a segment of this program's schedule holds.
  void addKernelName(StringRef name) { kernelNames.push_back(addText(name)); }

  /// Adds the tables and `cel_program`, given a function for each entry.
  void emit(SymbolTable &symbols, ArrayRef<LLVM::LLVMFuncOp> functions,
            LLVM::GlobalOp schedule = {}) const;

private:
  int64_t addText(StringRef text);
  int64_t addList(ArrayRef<int64_t> list);
  int64_t addEntry(RunOp run);
  ::cel::runtime::Op addLaunch(RunOp run, SymbolTable &symbols);
  void addBuffer(BufferOp buffer, ::cel::runtime::Reading reading);
  void addStream(
      StreamOp stream, SymbolTable &symbols,
      const llvm::MapVector<Operation *, ::cel::runtime::Transfer> &transfers);

  DenseMap<Attribute, int64_t> bufferRows;
  std::map<std::pair<StringRef, SmallVector<int64_t>>, int64_t> entryRows;
  SmallVector<Entry> entries;
  int64_t numStreams = 0;
  int64_t numOps = 0;
  int64_t explanation;
  bool forDevice;
  SmallVector<int64_t> buffers, streams, ops, kernelNames, integers;
  std::string strings;
};

} // namespace mlir::avop

#endif // CEL_LIB_CONVERSION_AVOPTOLLVM_DESCRIPTOR_H
