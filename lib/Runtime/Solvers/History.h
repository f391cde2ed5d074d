//===- History.h - The inverse Hessian of L-BFGS ----------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_HISTORY_H
#define CEL_LIB_RUNTIME_SOLVERS_HISTORY_H

#include "Vectors.h"

namespace cel::runtime {

/// Knows the pairs (s, y) only by their dot products, so the two-loop recursion
/// runs on scalars and each pair is read twice an iteration. Products with y
/// are kept for each variable, so that their scales can change at any time.
class History {
public:
  History(size_t numVariables, int numSlots);

  /// The slots of the pairs, oldest first.
  std::span<const int> getSlots() const { return slots; }

  /// The slot of the next pair: the oldest pair's if none is free.
  int getNextSlot() const;

  /// Forgets the pair in the next slot, if there is one.
  void freeNextSlot();

  void clear() { slots.clear(); }

  /// Takes in what `acceptTrial` gave. The new pair is kept in `slot` only if
  /// its curvature is positive, which keeps every direction downhill.
  void update(const VariableSums &sums, int slot);

  /// The weights of -H g. The initial H is a multiple of `scales`.
  void getDirection(std::span<const double> scales,
                    std::span<Combination> weights) const;

private:
  using Row = std::array<double, maxPairs>;
  using Matrix = std::array<Row, maxPairs>;
  struct VariableDots {
    Matrix yy;
    Row yg;
  };

  int numSlots;
  std::vector<int> slots;
  // All indexed by slot. `sy[i][j]` is known if i is no newer than j.
  Matrix sy{};
  Row sg{};
  std::vector<VariableDots> variables;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_HISTORY_H
