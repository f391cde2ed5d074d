//===- Sweep.cpp - Transforms of a strip, with their neighbours -----------===//
//
// A strip has one column in each lane, so butterflies need no shuffles. Level l
// of a transform combines elements that differ in digit l of their slot, most
// significant first. Decimation in frequency runs the levels downwards, from
// natural order to digit-reversed order, and decimation in time runs them back.
// Each transform starts at the level where the previous one ended, so those two
// passes and the ops between them share one loop, and nothing is reordered.
//
//===----------------------------------------------------------------------===//

#include "Sweep.h"

#include "Threads.h"
#include "cel/Codegen/Vector/Butterfly.h"
#include "cel/Codegen/Vector/Prefetch.h"
#include "cel/Dialect/Plan/Analysis/KnownLines.h"

#include "cel/Dialect/Plan/Analysis/Access.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/Support/SaveAndRestore.h"

#include <numeric>

using namespace mlir;
using namespace mlir::plan;

namespace {
/// The elements of one butterfly.
struct Legs {
  SmallVector<Index> slots;
  /// At the first and last level: where each leg is in the stage.
  std::vector<Position> positions;
  /// The digits after the butterfly's own, which choose its twiddles.
  Index column;
  /// Its place among the butterflies of its pass.
  Index number;
};

/// The order in which a sweep visits one strip.
class Passes {
public:
  Passes(KernelContext &context, StageOp stage, Position strip)
      : context(context), stage(stage), indices(context.indices),
        strip(std::move(strip)), axis(getSweepAxis(stage)),
        length(stage.getShape()[axis]),
        center(getTransforms(stage).front().centered && !context.threads
                   ? length / 2
                   : 0),
        radices(*stage.getRadices()), reversed(stage.getReversed()) {}

  size_t getLastLevel() const { return radices.size() - 1; }
  /// The level at which the ops after `segment` transforms run.
  size_t getLevel(size_t segment) const {
    return (segment % 2 == 1) != reversed ? getLastLevel() : 0;
  }
  int64_t getStride(size_t level) const {
    return llvm::product_of(ArrayRef(radices).drop_front(level + 1));
  }
  int64_t getWeight(size_t level) const {
    return llvm::product_of(ArrayRef(radices).take_front(level));
  }

  /// On a CPU, centring only rotates where elements are loaded and stored.
  Position locate(const Index &index) {
    Position position = strip;
    position[axis] = indices.mod(index + center, length);
    return position;
  }

  void forEachButterfly(size_t level, function_ref<void(const Legs &)> body,
                        size_t digit = 0, const Index &slot = 0,
                        const Index &mirrored = 0) {
    if (context.threads > 0)
      return shareButterflies(level, body);
    if (digit < level)
      return indices.loopOrUnroll(
          radices[digit], unrolled, [&](const Index &i) {
            forEachButterfly(level, body, digit + 1,
                             slot + i * getStride(digit),
                             mirrored + i * getWeight(digit));
          });
    indices.loopOrUnroll(getStride(level), unrolled, [&](const Index &column) {
      body(getLegs(level, slot, mirrored, column));
    });
  }

  Legs getLegs(size_t level, const Index &slot, const Index &mirrored,
               const Index &column) {
    Legs legs{{}, {}, column, indices.floorDiv(slot, radices[level]) + column};
    for (int64_t leg : llvm::seq(radices[level])) {
      legs.slots.push_back(slot + column + leg * getStride(level));
      if (level == 0 || level == getLastLevel())
        legs.positions.push_back(
            locate(level == 0 ? legs.slots.back()
                              : mirrored + leg * getWeight(level)));
    }
    return legs;
  }

  /// Gives each thread of a block one butterfly of one line. Neighbouring
  /// threads take neighbouring columns or, along rows, enough neighbouring
  /// elements to fill a sector before they go on to another bank.
  void shareButterflies(size_t level, function_ref<void(const Legs &)> body) {
    constexpr int64_t sector = 4;
    SmallVector<int64_t> digits(ArrayRef(radices).take_front(level));
    digits.push_back(getStride(level));
    size_t fastest = level == getLastLevel() ? 0 : level;
    int64_t run = 1;
    if (axis == getContiguousAxis(stage.getShape()))
      run = level == 0 ? digits[0] : std::gcd(digits[fastest], sector);
    digits[fastest] /= run;
    forEachPosition(context, stage, digits, run,
                    [&](const Position &line, ArrayRef<Index> counters) {
                      strip = line;
                      SmallVector<Index> own(counters.drop_back());
                      own[fastest] = own[fastest] * run + counters.back();
                      Index slot, mirrored;
                      for (size_t digit : llvm::seq(level)) {
                        slot = slot + own[digit] * getStride(digit);
                        mirrored = mirrored + own[digit] * getWeight(digit);
                      }
                      body(getLegs(level, slot, mirrored, own.back()));
                    });
  }

  KernelContext &context;
  StageOp stage;
  IndexBuilder &indices;
  Position strip;
  int64_t axis, length, center;
  SmallVector<int64_t> radices;
  bool reversed, unrolled = false;
};

class SweepEmitter {
public:
  SweepEmitter(KernelContext &context, Evaluator &evaluator, StageOp stage,
               const Position &strip, Position next, ArrayRef<Access> streams)
      : context(context), b(context.b), evaluator(evaluator), stage(stage),
        passes(context, stage, strip), transforms(getTransforms(stage)),
        sinks(getSinksBySegment(stage)),
        real(getScalarType(transforms.front().getResult())),
        next(std::move(next)), streams(streams) {
    for (Operation *sink : sinks.back())
      wanted[sink] = findWantedLines(sink, passes.axis);
    for (const Access &access : getAccesses(stage))
      if (auto read = dyn_cast<ReadOp>(access.op);
          read && read.getPrefetch().value_or(false) &&
          access.jumpsWith(passes.axis))
        regrouped.insert(&context.storage.at(access.buffer));
  }

  void emit() {
    size_t last = passes.getLastLevel();
    if (last == 0)
      return emitPass(0, 0, transforms.size());
    for (size_t segment : llvm::seq(sinks.size())) {
      emitPass(passes.getLevel(segment), segment, segment);
      for (size_t step = 1; step < last && segment < transforms.size(); ++step)
        emitInnerPass(passes.getLevel(segment) == 0 ? step : last - step,
                      segment);
    }
  }

private:
  /// The hardware cannot follow the legs of a butterfly. Each one fetches its
  /// share of the next strip, since a burst would stall on outstanding misses.
  void findPrefetches(const Legs &legs) {
    auto count =
        static_cast<int64_t>(transforms.size() * passes.getLastLevel() + 1);
    int64_t share = llvm::divideCeilSigned(std::ssize(legs.slots), count);
    pending.clear();
    for (int64_t i : llvm::seq(share)) {
      next[passes.axis] =
          legs.number * share + (passes.length * passesDone / count + i);
      for (const Access &access : streams) {
        const Layout &layout = context.storage.at(access.buffer).layout;
        // Only the start of a packed strip is likely to be in use, and chained
        // strips are fetched as they are read.
        if (layout.packedAxis == noAxis ||
            (passesDone == 0 && layout.chainedAxis == noAxis))
          llvm::append_range(pending, findLines(context, access, next));
      }
    }
  }

  /// Among the arithmetic, a prefetch can wait while that goes on.
  void prefetchUpTo(size_t end) {
    end = std::clamp(end, issued, pending.size());
    prefetch(context, ArrayRef(pending).slice(issued, end - issued));
    issued = end;
  }

  /// After a reshape, only an address says where the next strip is.
  void prefetchAfter(Places touched) {
    int64_t lanes = axisOrNone(stage.getLanes());
    Index strip = lanes == noAxis ? 0 : passes.strip[lanes].atFirstLane();
    if (strip.terms.size() != 1)
      return;
    DenseMap<const Storage *, int64_t> leads;
    for (const Place &place : touched)
      if (regrouped.contains(place.storage))
        leads[place.storage] =
            place.address.getCoefficient(strip.terms[0].first);
    std::erase_if(touched, [&](const Place &place) {
      return leads.lookup(place.storage) == 0;
    });
    for (Place &place : touched)
      place.address = place.address + 2 * leads.at(place.storage);
    prefetch(context, touched);
  }

  void emitButterflies(size_t level, function_ref<void(const Legs &)> body) {
    passes.forEachButterfly(level, [&](const Legs &legs) {
      findPrefetches(legs);
      issued = steps = 0;
      Places touched;
      context.memory.log = &touched;
      body(legs);
      context.memory.log = nullptr;
      prefetchAfter(std::move(touched));
      prefetchUpTo(pending.size());
    });
    ++passesDone;
  }

  std::pair<const Storage *, Position> findWork(const Index &slot) {
    if (Value work = stage.getWork())
      return {&context.storage.at(work), passes.locate(slot)};
    return {&context.strips.at(stage), {slot, b.width > 1 ? Index::lane() : 0}};
  }

  Lanes load(const Index &slot) {
    auto [storage, position] = findWork(slot);
    return context.memory.load(*storage, position);
  }

  void store(const Index &slot, Lanes value) {
    auto [storage, position] = findWork(slot);
    context.memory.store(*storage, position, value);
  }

  /// One level of one transform. The unitary scale rides on level 0's twiddles.
  void combine(size_t transform, size_t level, const Legs &legs, GetLeg source,
               PutLeg sink) {
    auto step = [&] {
      prefetchUpTo(++steps * pending.size() / (2 * legs.slots.size()));
    };
    auto get = [&](int64_t j) {
      step();
      return source(j);
    };
    auto put = [&](int64_t k, Lanes y) {
      sink(k, y);
      step();
    };
    int sign = transforms[transform].inverse ? 1 : -1;
    double scale = level == 0 ? 1 / std::sqrt(passes.length) : 1;
    int64_t radix = passes.radices[level], columns = passes.getStride(level);
    if (level == passes.getLastLevel())
      return emitButterfly(b, radix, sign, scale, get, put);

    SmallVector<double> roots;
    for (int64_t j : llvm::seq(columns))
      for (int64_t k : llvm::seq<int64_t>(1, radix)) {
        auto root = scale * getRootOfUnity(j * k, radix * columns, sign);
        roots.append({root.real(), root.imag()});
      }
    Value table = b.table(real, roots);
    auto twiddle = [&](int64_t k, Lanes x) {
      if (k == 0)
        return scale == 1 ? x
                          : context.math.mul(x, Lanes{b.splat(scale, real)});
      return context.math.mul(
          x, loadRoot(table, legs.column * (radix - 1) + (k - 1)));
    };
    bool inFrequency = passes.getLevel(transform) == 0;
    emitButterfly(
        b, radix, sign, 1,
        [&](int64_t j) { return inFrequency ? get(j) : twiddle(j, get(j)); },
        [&](int64_t k, Lanes y) { put(k, inFrequency ? twiddle(k, y) : y); });
  }

  /// On a GPU, centring is a phase on each side of a plain transform, which
  /// keeps addresses linear: (j - c)(k - c) = jk - cj - c(k - c).
  Lanes center(const Transform &transform, const Index &index, bool isOutput,
               Lanes value) {
    if (!transform.centered || context.threads == 0)
      return value;
    int64_t n = passes.length, c = n / 2, shift = isOutput ? c : 0;
    if (n % 2 == 0) {
      Index parity = context.indices.mod(index + shift, 2);
      Lanes sign{b.splat(parity.offset == 1 ? -1 : 1, real)};
      if (!parity.terms.empty())
        sign = context.math.select(context.indices.testWithin(parity, 1),
                                   {b.splat(1, real)}, {b.splat(-1, real)});
      return context.math.mul(value, sign);
    }
    SmallVector<double> roots;
    for (int64_t j : llvm::seq(n)) {
      auto root = getRootOfUnity(llvm::mod(c * (shift - j), n), n,
                                 transform.inverse ? 1 : -1);
      roots.append({root.real(), root.imag()});
    }
    return context.math.mul(value, loadRoot(b.table(real, roots), index));
  }

  Lanes loadRoot(Value table, const Index &entry) {
    Lanes root;
    for (int64_t part : {0, 1})
      root[part] = b.broadcast(memref::LoadOp::create(
          b, table, context.indices.toScalar(entry * 2 + part)));
    return root;
  }

  /// Runs the ops between two transforms on one element of the first, and
  /// returns that of the second one's input.
  Lanes runSegment(size_t segment, const Position &position, Lanes value) {
    if (segment > 0)
      evaluator.define(
          transforms[segment - 1].getResult(), position,
          center(transforms[segment - 1], position[passes.axis], true, value));
    if (segment < transforms.size())
      value =
          center(transforms[segment], position[passes.axis], false,
                 evaluator.evaluate(transforms[segment].getInput(), position));
    for (Operation *sink : sinks[segment])
      if (isWanted(sink, position[passes.axis]))
        evaluator.runSink(sink, position);
    return value;
  }

  bool isWanted(Operation *sink, const Index &line) {
    return wanted[sink].empty() || !line.terms.empty() ||
           wanted[sink][line.offset];
  }

  /// Runs segments `first` to `last`, and one level of the transforms around
  /// each. Segments between two transforms go leg by leg, as packing expects.
  void emitPass(size_t level, size_t first, size_t last) {
    size_t begin = std::max<size_t>(first, 1) - 1;
    size_t end = std::min(last + 1, transforms.size());
    llvm::SaveAndRestore unrolling(
        passes.unrolled,
        llvm::is_contained(stage.getUnrolled().value_or(ArrayRef<int64_t>()),
                           first));
    emitButterflies(level, [&](const Legs &legs) {
      SmallVector<Lanes> x(legs.slots.size());
      for (size_t transform : llvm::seq(begin, end)) {
        auto get = [&](int64_t j) {
          if (transform > begin)
            return x[j];
          return first > 0 ? load(legs.slots[j])
                           : runSegment(0, legs.positions[j], {});
        };
        auto put = [&](int64_t k, Lanes y) {
          if (transform + 1 < end)
            x[k] = y;
          else if (last < transforms.size())
            store(legs.slots[k], y);
          else
            runSegment(last, legs.positions[k], y);
        };
        combine(transform, level, legs, get, put);
        if (transform + 1 < end)
          for (auto [value, position] : llvm::zip(x, legs.positions))
            value = runSegment(transform + 1, position, value);
      }
      evaluator.flushSums();
    });
  }

  void emitInnerPass(size_t level, size_t transform) {
    emitButterflies(level, [&](const Legs &legs) {
      combine(
          transform, level, legs,
          [&](int64_t j) { return load(legs.slots[j]); },
          [&](int64_t k, Lanes y) { store(legs.slots[k], y); });
    });
  }

  KernelContext &context;
  KernelBuilder &b;
  Evaluator &evaluator;
  StageOp stage;
  Passes passes;
  SmallVector<Transform> transforms;
  SmallVector<SmallVector<Operation *>> sinks;
  Type real;
  Position next;
  ArrayRef<Access> streams;
  DenseMap<Operation *, llvm::BitVector> wanted;
  DenseSet<const Storage *> regrouped;
  int64_t passesDone = 0;
  /// The current butterfly's prefetches, how many of them are out, and how many
  /// legs it has taken and given.
  Places pending;
  size_t issued = 0, steps = 0;
};
} // namespace

bool plan::needsStrip(StageOp stage) {
  return stage.getRadices() && stage.getRadices()->size() > 1 &&
         !stage.getWork();
}

void plan::emitSweep(KernelContext &context, Evaluator &evaluator,
                     StageOp stage, const Position &position,
                     const Position &next, ArrayRef<Access> streams) {
  for (ReadOp read : stage.getOps<ReadOp>())
    if (read.getMask())
      context.memory.startStrip(context.storage.at(read.getBuffer()), position);
  SweepEmitter(context, evaluator, stage, position, next, streams).emit();
}

void plan::emitPacking(KernelContext &context, Evaluator &evaluator,
                       WriteOp write, const Position &position) {
  context.memory.startStrip(context.storage.at(write.getBuffer()), position);
  Operation *read =
      *llvm::find_if(write.getBuffer().getUsers(), llvm::IsaPred<ReadOp>);
  auto sweep = cast<StageOp>(read->getParentOp());
  SmallVector<Access> accesses = getAccesses(sweep);
  unsigned segment = llvm::find_if(accesses, [&](const Access &access) {
                       return access.op == read;
                     })->segment;
  Passes passes(context, sweep, position);
  passes.forEachButterfly(passes.getLevel(segment), [&](const Legs &legs) {
    for (const Position &leg : legs.positions)
      evaluator.runSink(write, leg);
  });
}
