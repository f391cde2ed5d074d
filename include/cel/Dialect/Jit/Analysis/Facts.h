//===- Facts.h - What holds at an op ----------------------------*- C++ -*-===//

#ifndef CEL_DIALECT_JIT_ANALYSIS_FACTS_H
#define CEL_DIALECT_JIT_ANALYSIS_FACTS_H

#include "cel/Dialect/Jit/Analysis/Loop.h"

namespace mlir::jit {

/// Linear inequalities about atoms. They describe one visit to `scope`, or two:
/// an atom that can change inside it is a separate unknown for each `visit`.
class Facts {
public:
  explicit Facts(Operation *scope = nullptr) : scope(scope) {}

  /// Adds the bounds of the loops and the conditions of the branches around it.
  void reach(Operation *op, int visit = 0);
  /// `form >= 0`.
  void add(const Form &form, int visit = 0);
  /// `first` on visit 0 minus `second` on visit 1 is at least, or exactly, 0.
  void relate(const Form &first, const Form &second, bool equal);
  bool areContradictory() const;

  /// Forms over the atoms that `keep` accepts, which are all nonnegative
  /// whenever the facts hold.
  SmallVector<Form> project(function_ref<bool(Value)> keep) const;

private:
  struct Row {
    SmallVector<std::pair<unsigned, int64_t>> terms;
    int64_t constant = 0;
  };
  void addTo(Row &row, const Form &form, int visit);
  unsigned getColumn(Value atom, int visit);
  void describe(Value atom, int visit);
  void addCondition(Value condition, bool truth, int visit, int depth = 0);

  Operation *scope;
  DenseMap<std::pair<Value, int>, unsigned> columns;
  SmallVector<Value> atoms;
  SmallVector<Row> nonnegative, zero, nonzero;
};

/// Whether `form >= 0` whenever `op` runs. To make it so, may add a check at
/// the function's entry, if `jit.assume` is at least a positive `level`.
bool proveNonnegative(const Form &form, Operation *op, int level = 0);

/// Whether the arguments alone decide the values that `form` takes.
bool isKnownAtEntry(const Form &form);
/// Whether they alone decide at which iterations `op` runs.
bool isReachKnownAtEntry(Operation *op);

} // namespace mlir::jit

#endif // CEL_DIALECT_JIT_ANALYSIS_FACTS_H
