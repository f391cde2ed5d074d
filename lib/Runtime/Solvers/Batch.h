//===- Batch.h - A solver's work on a GPU -----------------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_BATCH_H
#define CEL_LIB_RUNTIME_SOLVERS_BATCH_H

#include "../Instance.h"
#include "Chunk.h"

namespace cel::runtime {

/// Ends a solve from any depth. `minimize` returns its status.
struct Failure {
  CelStatus status;
};
inline void require(CelStatus status) {
  if (status != CEL_OK)
    throw Failure{status};
}

/// Attaches the arrays, and runs the program.
CelStatus runOn(Instance &program, const Vector &variables,
                const Vector &results);

/// Queues programs on the GPU of `owner`, and carries their scalars there and
/// back. What it compiles stays with `owner`, for later solves.
class Batch {
public:
  explicit Batch(Instance &owner);

  /// Those of the variables and results that are among `scalars` are doubles on
  /// the host. Such results arrive in `finish`.
  CelStatus add(Instance &program, Vector variables, Vector results,
                const Vector &scalars);
  /// `finish` replaces each ticket in `sums` by its sum.
  void add(const Trace::Call &call, std::span<double> sums);
  /// Runs a model that has one result, and the one variable or parameter "x".
  void add(const std::string &text, const void *from, void *to);

  /// Waits for the GPU only if there are scalars to bring back.
  void finish();

private:
  struct Delivery {
    size_t slot;
    double *place;
    double factor;
  };

  /// Makes room for this many more scalars.
  void reserve(size_t count);
  /// Each returns the address of a new slot on the GPU.
  template <typename T> void *send(T value);
  void *addSlot();
  CelStatus launch(Instance &program, const Vector &variables,
                   const Vector &results);

  Device &device;
  SolverCache &cache;
  std::vector<double> slots;
  size_t uploaded = 0;
  std::vector<Delivery> deliveries;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_BATCH_H
