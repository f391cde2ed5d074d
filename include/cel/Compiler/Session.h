//===- Session.h - From text to IR, with errors as text ---------*- C++ -*-===//

#ifndef CEL_COMPILER_SESSION_H
#define CEL_COMPILER_SESSION_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/MLIRContext.h"
#include "mlir/IR/OwningOpRef.h"

#include <optional>
#include <string>

namespace mlir::cel {

/// A context that knows CEL's dialects and collects its errors. It must outlive
/// the modules that it parses.
class Session {
public:
  Session();

  static constexpr StringLiteral defaultName = "<input>";

  /// Null if the text is malformed, too long or too deeply nested. Locations in
  /// the text have the file name `name`.
  OwningOpRef<ModuleOp> parse(StringRef text, StringRef name = defaultName);

  /// Runs a textual pipeline, such as "canonicalize,cse". It may be empty.
  LogicalResult runPasses(ModuleOp module, StringRef pipeline);

  /// The first error and its notes, each as "file:line:col: message".
  const std::string &getError() const { return error; }
  /// If the error starts with a source location, its file.
  const std::optional<std::string> &getErrorFile() const { return errorFile; }

private:
  MLIRContext context;
  std::string error;
  std::optional<std::string> errorFile;
};

} // namespace mlir::cel

#endif // CEL_COMPILER_SESSION_H
