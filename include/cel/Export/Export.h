//===- Export.h - Object files and headers for C programs -------*- C++ -*-===//

#ifndef CEL_EXPORT_EXPORT_H
#define CEL_EXPORT_EXPORT_H

#include "mlir/IR/BuiltinOps.h"

#include <string>

namespace mlir::cel {

/// Empty or zero asks for the default; see --cel-select-target.
struct ExportOptions {
  std::string triple, cpu, name;
  /// Default: the usable cores of this machine.
  int cores = 0;
};

/// Takes a model, a solver, streams or the LLVM dialect to what the two below
/// accept.
LogicalResult lowerForExport(ModuleOp module, const ExportOptions &options);

/// Writes one position-independent ELF object.
LogicalResult translateToObject(ModuleOp module, raw_ostream &os);

/// Writes a C99 header that declares each program and describes its arrays.
LogicalResult translateToCHeader(ModuleOp module, raw_ostream &os);

/// Adds --mlir-to-object and --mlir-to-c-header, with their options.
void registerTranslations();

} // namespace mlir::cel

#endif // CEL_EXPORT_EXPORT_H
