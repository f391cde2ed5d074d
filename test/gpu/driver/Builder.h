//===- Builder.h - Builds a kernel from statements --------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_BUILDER_H
#define CEL_TEST_GPU_DRIVER_BUILDER_H

#include "Kernel.h"
#include "Syntax.h"

#include <unordered_map>

namespace standin {

/// What an operand names. A variable is a constant that holds its address.
struct Symbol {
  /// The first of `count` slots. A range of registers has one for each, and a
  /// parameter one for every eight bytes.
  Slot slot = Zero;
  Word count = 1;
  unsigned bits = 64;
  bool isParameter = false;
};

/// An operand, other than a label. An address has an offset.
struct Operand {
  /// More than one for a vector, or for two results joined by a bar.
  std::vector<Symbol> parts;
  int64_t offset = 0;

  Slot slot() const;
};

/// Appends the instructions that carry out each of PTX's statements.
class Builder {
public:
  explicit Builder(Kernel &kernel) : kernel(kernel) {}

  Slot allocate(Word count = 1);
  Slot constant(Word value);

  /// Appends an instruction with the guard and line of `statement`.
  Instruction &append(Instruction::Kind kind);

  /// Any statement that names no label or function.
  void build(Mnemonic name, const std::vector<Operand> &operands);

  Instruction statement;

private:
  using Operands = const std::vector<Operand> &;

  Slot compute(std::string_view mnemonic, std::vector<Slot> sources,
               std::optional<Slot> result = {});
  Slot extract(Slot whole, Word start, Type type,
               std::optional<Slot> result = {});
  Slot insert(Slot part, Slot whole, Word start, Word bits,
              std::optional<Slot> result = {});

  void buildAccess(Mnemonic &name, Operands operands);
  void buildParameterAccess(bool isLoad, Type type, const Operand &address,
                            const Operand &values);
  void buildAddressConversion(Mnemonic &name, Operands operands);
  void buildPacking(Mnemonic &name, Operands operands);
  void buildPairwise(Mnemonic &name, Operands operands);
  void buildCarry(Mnemonic &name, Operands operands);
  void buildBarrier(Mnemonic &name, Operands operands);
  void buildShuffle(Mnemonic &name, Operands operands);

  Kernel &kernel;
  std::unordered_map<Word, Slot> constants;
};

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_BUILDER_H
