//===- Evaluator.h - The fields of a stage, one vector at a time *- C++ -*-===//

#ifndef CEL_CODEGEN_VECTOR_EVALUATOR_H
#define CEL_CODEGEN_VECTOR_EVALUATOR_H

#include "cel/Codegen/Vector/Memory.h"

namespace mlir::plan {

/// The state of one kernel's emission.
struct KernelContext {
  KernelContext(func::FuncOp kernel, Globals &globals, int64_t width)
      : b(kernel, globals), indices(b, width), math(b), memory(b, indices) {}

  KernelBuilder b;
  IndexBuilder indices;
  Arithmetic math;
  Memory memory;

  /// By buffer; for a sum to a scalar, its lanes in f64.
  DenseMap<Value, Storage> storage;
  /// The strip of each sweep that works in no buffer.
  DenseMap<Operation *, Storage> strips;
  /// The counter of each `plan.loop`, by its block argument.
  DenseMap<Value, Index> tiles;
  /// The tiles of the kernel's own loop that this call runs.
  Chunk chunk;
  /// If the kernel goes band by band: what its stage's outermost loop covers.
  Chunk band;
  /// The buffers that an earlier stage has brought into the cache.
  DenseSet<Value> fetched;
  /// On a GPU, the threads of a block; else 0.
  int64_t threads = 0;
};

/// Computes elements on demand, following views back to the loads that they
/// need. Nothing is computed twice for one position.
class Evaluator {
public:
  Evaluator(KernelContext &context, StageOp stage);

  static bool canEvaluate(Operation *op);
  Lanes evaluate(Value field, const Position &position);
  /// Supplies an element of a transform, which cannot be computed alone.
  void define(Value field, const Position &position, Lanes value);

  /// Positions that have been moved into `[0, extent)`, and the lanes that were
  /// there.
  struct Lookup {
    Value positions, inside;
  };
  Lookup lookUp(Value positions, const Position &position, int64_t extent);
  /// One lane of positions from `lookUp`, or all of them, as an index.
  Index toIndex(Value positions, std::optional<int64_t> lane, int64_t extent);
  /// Emits `inRow` for positions from `lookUp` that follow one another, as
  /// those of a patch do, and `apart` for any others.
  Lanes branchOnRow(Value positions, int64_t extent,
                    function_ref<Lanes(const Index &)> inRow,
                    function_ref<Lanes()> apart);
  /// The lanes at `position` that lie inside the stage; null if all do.
  Value testLanes(const Position &position);

  /// In a halo: whether the position is this chunk's, whose sums it then joins.
  Value isOwn = nullptr;

  /// Runs a write or an accumulation.
  void runSink(Operation *sink, const Position &position);
  /// Adds the terms of scalar sums since the last call to their f64 totals.
  void flushSums();
  /// Keeps sums to arrays in registers while `loops` emits loops that they all
  /// sum over. `position` is that of the first term.
  void holdSums(const Position &position, function_ref<void()> loops);

private:
  Type getPrecision(Value field);
  Lanes compute(Operation *op, Position position);
  Lanes read(ReadOp op, const Position &position);
  Lanes readTable(TableOp op, const Position &position);
  Lanes take(cel::TakeOp op, const Position &position);
  Lanes search(SearchOp op, Position position);
  Value evaluateMask(Value mask, const Position &position);
  void accumulate(AccumulateOp op, const Position &position);
  void addToBuffer(AccumulateOp op, const Position &position, Lanes term);

  KernelContext &context;
  KernelBuilder &b;
  IndexBuilder &indices;
  Arithmetic &math;
  StageOp stage;
  /// Scalar stages run in f64, so that a sum of sums keeps its digits.
  bool wide;
  llvm::MapVector<Value, Lanes> terms;
  llvm::MapVector<Operation *, Storage> held;
};

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_EVALUATOR_H
