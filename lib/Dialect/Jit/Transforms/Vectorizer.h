//===- Vectorizer.h - Iterations as SIMD lanes ------------------*- C++ -*-===//
//
// A value is uniform across the lanes, a ramp with a constant step, or a
// general vector. A ramp may hold only on a condition, such as that no lane's
// index wraps; an access then branches between a plain load and a gather.
//
// A scalar op that can fail or trap runs only if some lane is active.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_LIB_DIALECT_JIT_TRANSFORMS_VECTORIZER_H
#define CEL_LIB_DIALECT_JIT_TRANSFORMS_VECTORIZER_H

#include "Detail.h"
#include "cel/Dialect/Jit/Analysis/Cost.h"
#include "cel/Dialect/Jit/Analysis/Dependence.h"

namespace mlir::jit {

/// An innermost loop with at least this many iterations and at most this many
/// accesses is taken to be bound by memory, and gets software prefetches.
constexpr double minStreamingTrips = 512;
constexpr size_t maxStreamingAccesses = 8;

/// Lane k is `first + k * step`, if `valid` is true or null.
struct Ramp {
  Value first;
  int64_t step;
  Value valid;
};

/// A null mask has every lane active.
class Vectorizer {
public:
  using Values = SmallVector<Value>;

  explicit Vectorizer(scf::ForOp loop)
      : b(loop.getLoc(), loop), loop(loop),
        lanes(Loop(loop).getMark(lanesAttrName)),
        varying(getVarying(Loop(loop))),
        isStream(getChildren(loop).empty() &&
                 guessTrips(Loop(loop)) >= minStreamingTrips &&
                 Access::getAll(loop).size() <= maxStreamingAccesses) {}
  LogicalResult run();

private:
  VectorType widen(Type type) const { return VectorType::get(lanes, type); }
  Value getSteps(Type type, int64_t step);
  Value getVector(Value value);
  Values getVectors(ValueRange values);
  /// Each value as a vector if the corresponding one in `like` varies, and as a
  /// scalar otherwise.
  Values getLike(ValueRange values, ValueRange like);
  std::optional<Ramp> getRamp(Value value);
  Value both(Value x, Value y);
  Value negate(Value x);
  Value any(Value mask);
  Value shuffle(Value x, int64_t count, function_ref<int64_t(int64_t)> source);
  Values branch(Value condition, function_ref<Values()> yes,
                function_ref<Values()> no);
  void failIf(Value bad, Value mask, int64_t site, ValueRange details);

  Values emitIterations(Value first, ValueRange carried, Value mask);
  void emit(Block &block, Value mask);
  std::optional<Ramp> emitRamp(Operation *op);
  std::optional<Ramp> emitRamp(OffsetOp op);
  Value emitVector(Operation *op, Value mask, bool checked);
  Value emitNarrow(Operation *op, ArrayRef<Value> operands);
  Value emitTruncation(Value x, bool fits);
  bool shouldPrefetch(Operation *access);
  Values emitAccess(Operation *op, Value mask);
  Values emitAccess(Operation *op, Value mask, const Ramp *ramp);
  Values emitSide(Region &region, Value mask);
  Values emitIf(scf::IfOp op, Value mask);
  Values emitFor(scf::ForOp op, Value mask);
  Values emitWhile(scf::WhileOp op, Value mask);

  Values emitRest(const Form &done, Values carried);
  Values emitWhole(Values carried);
  bool mayOverlap() const;
  Operation *findAnchor() const;
  void emitOverlapping();
  Value reduce(const Reduction &reduction, Value x);

  ImplicitLocOpBuilder b;
  scf::ForOp loop;
  int64_t lanes;
  DenseSet<Value> varying;
  /// Whether the loop streams through memory, and so should prefetch.
  bool isStream;
  /// The results of loads, and what is computed from them.
  DenseSet<Value> data;
  /// If set, stores are listed here and not emitted.
  SmallVector<Operation *> *deferred = nullptr;
  IRMapping values;
  DenseMap<Value, Ramp> ramps;
};

} // namespace mlir::jit

#endif // CEL_LIB_DIALECT_JIT_TRANSFORMS_VECTORIZER_H
