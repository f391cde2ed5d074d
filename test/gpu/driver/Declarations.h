//===- Declarations.h - What a module declares ------------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_DECLARATIONS_H
#define CEL_TEST_GPU_DRIVER_DECLARATIONS_H

#include "Kernel.h"
#include "Syntax.h"

namespace standin {

struct Variable {
  std::string_view name;
  Word alignment = 1, elementSize = 0;
  /// Zero for dynamic shared memory.
  Word size = 0;
};

struct Function {
  std::string_view name;
  std::vector<Variable> results, parameters;
  Word maxThreads = 1024, requiredThreads = 0;
  /// The position of the token after the opening brace.
  size_t body = 0;
};

/// What a module declares outside its functions.
struct Declarations {
  std::map<std::string_view, Function> functions;
  std::map<std::string_view, Variable> shared;
  std::map<std::string_view, Word> addresses;
};

/// Reads what follows the name of a space, up to any initial value.
Variable parseVariable(Tokens &tokens);

/// Returns the variable's offset in a space that has `used` bytes so far.
Word place(const Variable &variable, Word &used);

void parseKernel(Tokens &tokens, const Declarations &module,
                 const Function &entry, Kernel &kernel);

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_DECLARATIONS_H
