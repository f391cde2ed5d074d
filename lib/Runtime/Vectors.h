//===- Vectors.h - The solver's vectors, and passes over them ---*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_VECTORS_H
#define CEL_LIB_RUNTIME_VECTORS_H

#include "Instance.h"
#include "VectorKernels.h"

#include <functional>

namespace cel::runtime {

/// One entry for each variable.
using VariableSums = std::span<const Sums>;

double total(VariableSums sums, double Sums::*member);

/// The current point stays in the caller's arrays. Beside it are the gradient,
/// a trial point, and slots for pairs. The direction and the trial gradient
/// borrow the slot of the pair that they will become.
class Vectors {
public:
  Vectors(Instance &instance, void *const *x, const void *const *lower,
          const void *const *upper);

  CelStatus allocate();
  CelStatus checkBounds();

  size_t getNumVariables() const { return variables.size(); }
  int getNumSlots() const { return numSlots; }
  double getEpsilon(size_t variable) const;

  /// Says where the pairs are, oldest first, and which slot to borrow.
  void useSlots(std::span<const int> pairs, int borrowed);

  /// The passes of VectorKernels.h. What they return lasts until the next one.
  void clipStart();
  VariableSums combine(std::span<const Combination> weights);
  VariableSums moveTrial(double t);
  double measureSlope();
  VariableSums measureChange();
  VariableSums acceptTrial();

  /// Sets the trial gradient. Returns false if interrupted.
  bool evaluateTrial(double &value);

private:
  struct Variable {
    int64_t row, size, scalarBytes;
    std::byte *x;
    const std::byte *lower, *upper;
    size_t offset; ///< Within each vector.
  };
  struct Piece {
    size_t variable;
    int64_t begin;
  };

  std::byte *getVector(int index, const Variable &variable) const;
  Chunk getChunk(Piece piece) const;
  VariableSums
  pass(const std::function<void(const Chunk &, size_t, Sums &)> &loop,
       int summedPairs = 0);

  Instance &instance;
  std::vector<Variable> variables;
  std::vector<Piece> pieces;
  std::vector<Sums> partialSums, sums;
  std::vector<void *> arguments, results;
  std::vector<int> pairSlots;
  int numSlots, borrowedSlot = 0;
  size_t vectorBytes = 0;
  Mapping memory;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_VECTORS_H
