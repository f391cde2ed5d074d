//===- RingReplay.cpp - Finds the hazards in a scheduled stream -----------===//

#include "RingReplay.h"

#include <numeric>

using namespace mlir;
using namespace mlir::avop;

namespace {
struct Axis {
  int64_t size;
  int64_t stride;
};

struct Interval {
  int64_t begin;
  int64_t end;
};

/// A contiguous run of bytes, repeated along `axes`, outermost first.
struct Comb {
  /// One step along the outermost axis.
  Comb getRow(int64_t row) const {
    auto [size, stride] = axes.front();
    return {begin + row * stride, end - (size - 1 - row) * stride,
            axes.drop_front()};
  }
  int64_t getStride() const { return axes.empty() ? 0 : axes.front().stride; }

  int64_t begin;
  int64_t end;
  ArrayRef<Axis> axes;
};

/// One box of one operation, with addresses counted from the arena's start.
struct Access {
  Comb getComb() const { return {hull.begin, hull.end, axes}; }

  Interval hull;
  SmallVector<Axis, 3> axes;
  int64_t core;
  /// It has left the ring once its core has been given this many operations.
  int64_t retiresAt;
  RunOp run;
  BoxAttr box;
};

/// The accesses that may still be in a ring, to buffers that share memory.
struct Bank {
  std::vector<Access> reads;
  std::vector<Access> writes;
};

class Replay {
public:
  explicit Replay(ModuleOp module);
  LogicalResult run(StreamOp stream);

private:
  struct Place {
    size_t bank;
    int64_t offset;
  };

  LogicalResult admit(RunOp run, BoxAttr box, int64_t core, int64_t depth);
  LogicalResult check(const Access &access, std::vector<Access> &earlier);
  void dropRetired(std::vector<Access> &accesses) const;
  LogicalResult report(Access later, Access earlier, Interval overlap) const;

  /// Only for the buffers that one core can write and another can see.
  DenseMap<Attribute, Place> places;
  std::vector<Bank> banks;
  std::vector<int64_t> issued;
};
} // namespace

int64_t avop::getSpan(BoxAttr box) {
  if (llvm::is_contained(box.getSizes(), 0))
    return 0;
  int64_t span = 1;
  for (auto [size, stride] : llvm::zip(box.getSizes(), box.getStrides()))
    span += (size - 1) * stride;
  return span;
}

/// Drops the axes of size 1, and those that only lengthen the contiguous run.
static SmallVector<Axis, 3> getAxes(BoxAttr box) {
  SmallVector<Axis, 3> axes;
  for (auto [size, stride] : llvm::zip(box.getSizes(), box.getStrides()))
    if (size > 1)
      axes.push_back({size, stride});
  for (int64_t run = 1; !axes.empty() && axes.back().stride == run;)
    run *= axes.pop_back_val().size;
  return axes;
}

/// Some bytes that are in both combs, if there are any.
static std::optional<Interval> intersect(Comb a, Comb b) {
  Interval both{std::max(a.begin, b.begin), std::min(a.end, b.end)};
  if (both.begin >= both.end)
    return std::nullopt;
  if (std::pair(a.getStride(), b.begin) < std::pair(b.getStride(), a.begin))
    std::swap(a, b);
  if (a.axes.empty())
    return both;
  auto [size, stride] = a.axes.front();
  auto findRow = [&](int64_t address) {
    return address - a.begin < stride ? 0 : (address - a.begin) / stride;
  };
  int64_t first = findRow(both.begin);

  // In step, with `b` the later: if any of its rows meets `a`, its first does.
  if (stride == b.getStride()) {
    std::optional<Interval> found = intersect(a.getRow(first), b.getRow(0));
    if (found || first + 1 == size)
      return found;
    return intersect(a.getRow(first + 1), b.getRow(0));
  }

  // Only the first and last of these rows can stick out of `b`'s hull. Inside
  // it `b` is periodic, so after `period` rows the answers repeat.
  int64_t last = findRow(both.end - 1);
  int64_t period =
      b.axes.empty() ? 1 : b.getStride() / std::gcd(stride, b.getStride());
  for (int64_t row = first; row < last && row <= first + period; ++row)
    if (std::optional<Interval> found = intersect(a.getRow(row), b))
      return found;
  return intersect(a.getRow(last), b);
}

Replay::Replay(ModuleOp module) {
  auto buffers = llvm::to_vector(module.getOps<BufferOp>());
  llvm::sort(buffers, [](BufferOp a, BufferOp b) {
    return std::pair(a.getRole(), a.getOffset()) <
           std::pair(b.getRole(), b.getOffset());
  });
  Role arena = Role::result;
  int64_t end = 0;
  for (BufferOp buffer : buffers) {
    Role role = buffer.getRole();
    if (!llvm::is_contained({Role::result, Role::prepared, Role::temporary},
                            role))
      continue;
    int64_t offset = buffer.getOffset().value_or(0);
    if (role == Role::result || role != arena || offset >= end) {
      banks.emplace_back();
      arena = role;
      end = 0;
    }
    end = std::max<int64_t>(end, offset + buffer.getBytes());
    places[FlatSymbolRefAttr::get(buffer)] = {banks.size() - 1, offset};
  }
}

LogicalResult Replay::report(Access later, Access earlier,
                             Interval overlap) const {
  auto describe = [&](Diagnostic &text, Access &access) {
    int64_t offset = places.at(access.box.getBuffer()).offset;
    Operation *op = access.run;
    text << "operation "
         << std::distance(op->getBlock()->begin(), op->getIterator()) << " ("
         << access.run.getKernelAttr() << " on core " << access.core << ") "
         << stringifyMode(access.box.getMode()) << "s bytes ["
         << overlap.begin - offset << ", " << overlap.end - offset << ") of "
         << access.box.getBuffer();
  };
  InFlightDiagnostic error = emitError(later.run.getLoc(), "hazard: ");
  describe(*error.getUnderlyingDiagnostic(), later);
  Diagnostic &note = error.attachNote(earlier.run.getLoc()) << "while ";
  describe(note, earlier);
  note << "; no-ops needed on core " << earlier.core << ": "
       << earlier.retiresAt - issued[earlier.core];
  return error;
}

void Replay::dropRetired(std::vector<Access> &accesses) const {
  llvm::erase_if(accesses, [&](const Access &access) {
    return issued[access.core] >= access.retiresAt;
  });
}

LogicalResult Replay::check(const Access &access,
                            std::vector<Access> &earlier) {
  dropRetired(earlier);
  for (const Access &other : llvm::reverse(earlier))
    if (other.core != access.core)
      if (auto overlap = intersect(access.getComb(), other.getComb()))
        return report(access, other, *overlap);
  return success();
}

LogicalResult Replay::admit(RunOp run, BoxAttr box, int64_t core,
                            int64_t depth) {
  auto place = places.find(box.getBuffer());
  if (place == places.end())
    return success();
  int64_t begin = place->second.offset + box.getOffset();
  Access access{{begin, begin + getSpan(box)}, {},  core,
                issued[core] + 1 + depth,      run, box};
  if (access.hull.end == begin)
    return success();
  access.axes = getAxes(box);

  Bank &bank = banks[place->second.bank];
  bool writes = box.getMode() == Mode::write;
  if (failed(check(access, bank.writes)) ||
      (writes && failed(check(access, bank.reads))))
    return failure();
  std::vector<Access> &list = writes ? bank.writes : bank.reads;
  // Reads of memory that nothing writes would otherwise pile up.
  if (list.size() == list.capacity())
    dropRetired(list);
  list.push_back(std::move(access));
  return success();
}

LogicalResult Replay::run(StreamOp stream) {
  // The cores join between streams.
  llvm::fill(banks, Bank());
  issued.assign(*stream.getCores(), 0);
  int64_t depth = *stream.getDepth();
  for (Operation &op : stream.getOps()) {
    auto run = dyn_cast<RunOp>(op);
    int64_t core = run ? *run.getCore() : cast<NopOp>(op).getCore();
    if (run)
      for (BoxAttr box : run.getBoxRange())
        if (failed(admit(run, box, core, depth)))
          return failure();
    ++issued[core];
  }
  return success();
}

LogicalResult avop::replayRings(ModuleOp module) {
  Replay replay(module);
  for (StreamOp stream : module.getOps<StreamOp>())
    if (failed(replay.run(stream)))
      return failure();
  return success();
}
