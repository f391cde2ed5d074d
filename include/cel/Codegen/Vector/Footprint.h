//===- Footprint.h - The taps of a sample, and their weights ----*- C++ -*-===//
//
// Positions are data, so each is clamped before it indexes anything. That is
// all that the verifier needs to know of them.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_CODEGEN_VECTOR_FOOTPRINT_H
#define CEL_CODEGEN_VECTOR_FOOTPRINT_H

#include "cel/Codegen/Vector/Evaluator.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

namespace mlir::plan {

/// One sample in all lanes, or a sample in each.
class Footprint {
public:
  /// Along one axis: the position of the last tap, and the fraction.
  struct Coordinate {
    Value position, fraction;
    /// Whether the lanes may differ.
    bool varies;
  };
  using Coordinates = SmallVector<Coordinate, 4>;
  /// Of the samples at `position`, which has the axes of `sampling.sampled`.
  static Coordinates evaluate(KernelContext &context, Evaluator &evaluator,
                              const Sampling &sampling,
                              const Position &position, Type real);
  /// One lane's, in all the lanes that are now being built.
  static Coordinates getLane(KernelContext &context, Coordinates all,
                             const Index &lane);

  Footprint(KernelContext &context, const Sampling &sampling,
            const Coordinates &coordinates);

  /// An index inside the grid, and the lanes whose tap is really there.
  struct Tap {
    Index index;
    Value inside;
  };
  Tap locate(int64_t axis, const Index &tap);
  Value weigh(int64_t axis, const Index &tap);
  /// The weights of one sample along the last axis, with the taps in lanes.
  ArrayRef<Value> getRow() const { return axes.back().row; }
  /// The lanes of a vector of that row which hold a tap; null if all do.
  Value testRow(int64_t vector);

  /// Emits `inside` for where one sample's rows, of whole vectors or of single
  /// taps, lie in the grid without wrapping, and `outside` for the rest.
  void branchOnRow(bool inLanes, function_ref<void()> inside,
                   function_ref<void()> outside);
  /// Runs `body` on each tap of `axis`: in straight-line code if they are few.
  void forEachTap(int64_t axis, function_ref<void(Index)> body);
  /// The same for one sample's taps that are in the grid, by index and weight.
  void forEachTapInside(int64_t axis,
                        function_ref<void(const Index &, Value)> body);
  bool isUnrolled(int64_t axis) const;

private:
  struct Axis {
    cel::Polynomials kernel;
    Value fraction;
    Index first;
    SmallVector<Value> weights = {}, row = {};
    /// Where `row` is kept, if single weights are read from it.
    std::optional<Storage> kept = {};
  };
  void computeWeights(Axis &axis, bool varies);
  Value evaluateKernel(const Axis &axis, const Index &tap);

  KernelContext &context;
  const Sampling &sampling;
  SmallVector<Axis, 4> axes;
};

/// A narrow kernel with a sample in each lane, on a grid that they all share.
class Corners {
public:
  /// `item` has the leading axes of the grid.
  Corners(KernelContext &context, const Sampling &sampling,
          const Storage &storage, ArrayRef<Index> item)
      : context(context), sampling(sampling), storage(storage), item(item) {}

  /// Whether each tap lies at a fixed distance from a sample's first.
  bool isStrided() const;
  /// Emits `inside` for where the grid is strided and holds every tap of every
  /// lane, and `atEdge` as `ifTouching` does for the rest.
  void branch(const Footprint::Coordinates &coordinates, Value exists,
              function_ref<void()> inside, function_ref<void(Value)> atEdge);
  /// Gives `body` the lanes that have some tap in the grid, unless there is
  /// none. Null stands for all lanes, there and in `exists`.
  void ifTouching(const Footprint::Coordinates &coordinates, Value exists,
                  function_ref<void(Value)> body);
  /// The address of each lane's first tap, if all taps lie in the storage.
  SmallVector<Index> locate(const Footprint::Coordinates &coordinates);
  /// Of the tap with this number in C order, from the first.
  int64_t getOffset(int64_t tap) const;

private:
  Value test(const Footprint::Coordinates &coordinates, Value lanes,
             function_ref<Span(int64_t)> getSpan);

  KernelContext &context;
  const Sampling &sampling;
  const Storage &storage;
  ArrayRef<Index> item;
};

/// Emits a loop over `[begin, end)`, which the caller knows to be in `range`.
/// Its bounds may be data.
void emitLoop(KernelContext &context, Value begin, Value end, Span range,
              function_ref<void(Index)> body);
inline void emitLoop(KernelContext &context, int64_t trips,
                     function_ref<void(Index)> body) {
  emitLoop(context, context.b.index(0), context.b.index(trips), {0, trips},
           body);
}
/// `outside` may be null.
void emitBranch(KernelContext &context, Value condition,
                function_ref<void()> inside, function_ref<void()> outside);
/// The first lane of `positions`, moved into `[0, extent)`.
Index clampPosition(KernelContext &context, Value positions, int64_t extent);

/// One vector of a `cel.interpolate`.
Lanes interpolate(KernelContext &context, Evaluator &evaluator,
                  const Sampling &sampling, const Position &position,
                  Type real);

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_FOOTPRINT_H
