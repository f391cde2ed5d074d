//===- Index.h - Linear index arithmetic with known ranges ------*- C++ -*-===//
//
// An index stays symbolic until it reaches a load or store. Its form then says
// whether lanes are contiguous, and its range whether a mask is needed.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_CODEGEN_VECTOR_INDEX_H
#define CEL_CODEGEN_VECTOR_INDEX_H

#include "cel/Codegen/Vector/Builder.h"
#include "cel/Dialect/Plan/IR/Plan.h"

namespace mlir::plan {

/// A constant plus multiples of atoms: the lane number, loop counters, and the
/// results of non-linear operations.
struct Index {
  Index(int64_t offset = 0) : offset(offset) {}
  static Index ofAtom(unsigned atom);
  static Index lane() { return ofAtom(0); }

  int64_t getCoefficient(unsigned atom) const;
  int64_t getLaneStep() const { return getCoefficient(0); }
  Index atFirstLane() const;
  void appendTo(KernelBuilder::Key &key) const;

  int64_t offset;
  /// Sorted by atom, with no zero coefficient.
  SmallVector<std::pair<unsigned, int64_t>, 3> terms;
};

Index operator+(const Index &a, const Index &b);
Index operator*(Index a, int64_t factor);
inline Index operator-(const Index &a, const Index &b) { return a + b * -1; }

/// The part of a loop that one call of a kernel runs; null for all of it.
struct Chunk {
  Value begin = nullptr, end = nullptr;
};

/// For each counter that matters, by atom: where no test of bounds is needed.
using Core = std::map<unsigned, Span>;

/// One index for each axis.
using Position = SmallVector<Index, 6>;

class IndexBuilder {
public:
  IndexBuilder(KernelBuilder &b, int64_t width);

  /// Makes an atom of an `index`, or of a vector of integers, in `[low, high]`.
  Index wrap(Value value, int64_t low, int64_t high, bool isAffine = false);
  /// Emits a loop over `[0, trips)`, or just its body if there is one trip.
  void loop(int64_t trips, function_ref<void(Index)> body) {
    loop({0, trips}, {}, body);
  }
  void loop(Span span, Chunk chunk, function_ref<void(Index)> body);
  void loopOrUnroll(int64_t trips, bool unroll,
                    function_ref<void(Index)> body) {
    if (unroll)
      llvm::for_each(llvm::seq(trips), body);
    else
      loop(trips, body);
  }

  /// Runs `body` on a counter in `span`, and discards what it emits. Returns
  /// the core of the outer counters, and narrows `span` to its own.
  Core findCore(Span &span, function_ref<void(Index)> body, size_t &numOps);
  /// Tells `findCore` that code is simpler if `index` is known to be inside, or
  /// outside, of `[0, extent)`.
  void markEdges(const Index &index, int64_t extent);
  /// Emits `inside` for where the counters are in `core`, and `outside` for the
  /// rest.
  void branch(const Core &core, function_ref<void()> inside,
              function_ref<void()> outside);

  /// Runs `body` where a guard has put `index` below `extent`.
  void assumeBelow(const Index &index, int64_t extent,
                   function_ref<void()> body);

  std::pair<int64_t, int64_t> getRange(const Index &index) const;
  bool isWithin(const Index &index, int64_t extent) const;
  bool isOutside(const Index &index, int64_t extent) const;
  /// Whether lanes differ, and whether they then differ by a constant step.
  bool isVarying(const Index &index) const;
  bool isLinear(const Index &index) const;

  Index floorDiv(const Index &index, int64_t divisor);
  Index mod(const Index &index, int64_t divisor);
  /// Puts each number that `index` has as a quotient and a remainder together.
  Index rejoin(Index index) const;
  /// An index with the same remainder by `period`, and no such remainder in it.
  Index unwrap(const Index &index, int64_t period) const;
  Index clamp(const Index &index, int64_t extent);

  Value toScalar(const Index &index);
  /// Of an index of loop counters alone, a value that can bound a loop.
  Value toAffine(const Index &index);
  /// A vector of i32 if the range allows, else of i64.
  Value toVector(const Index &index);
  Value toVector(const Index &index, Type element);
  /// The lanes with `0 <= index < extent`; null if that is all of them.
  Value testWithin(const Index &index, int64_t extent);

private:
  /// What a derived atom is the quotient or the remainder of.
  struct Division {
    KernelBuilder::Tag tag;
    Index dividend;
    int64_t divisor;
  };
  struct Atom {
    Value value;
    int64_t low, high;
    bool isAffine;
    std::optional<Division> origin = {};
  };

  std::pair<Index, Index> divide(const Index &index, int64_t divisor,
                                 KernelBuilder::Tag wanted);
  Index derive(KernelBuilder::Tag tag, const Index &index, int64_t operand,
               int64_t low, int64_t high,
               function_ref<Value(Value, function_ref<Value(int64_t)>)> build);

  KernelBuilder &b;
  SmallVector<Atom> atoms;
  DenseMap<Value, unsigned> numbers;
  /// Indices that are known to be negative.
  SmallVector<Index> negatives;
  Core *probed = nullptr;
};

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_INDEX_H
