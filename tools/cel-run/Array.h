//===- Array.h - The arrays that cel-run reads and prints -------*- C++ -*-===//

#ifndef CEL_TOOLS_CEL_RUN_ARRAY_H
#define CEL_TOOLS_CEL_RUN_ARRAY_H

#include "cel-c/Runtime.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace cel {

class Array {
public:
  /// Filled with zeros.
  static llvm::Expected<Array> create(const CelField &field);

  /// From a .npy file, from one number for each element, or from one for all.
  llvm::Error read(llvm::StringRef source);

  /// One line, with the elements in C order.
  void print(llvm::raw_ostream &os) const;

  char *data() const { return memory->getBufferStart(); }

private:
  llvm::Error readFile(llvm::StringRef path);

  CelField field;
  std::unique_ptr<llvm::WritableMemoryBuffer> memory;
};

} // namespace cel

#endif // CEL_TOOLS_CEL_RUN_ARRAY_H
