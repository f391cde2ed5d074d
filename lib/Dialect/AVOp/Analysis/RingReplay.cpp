//===- RingReplay.cpp - Finds the hazards in a scheduled stream -----------===//

#include "RingReplay.h"

#include "Comb.h"

#include <array>

using namespace mlir;
using namespace mlir::avop;

namespace {
/// Holds some boxes, and perhaps more. It only spares exact tests.
struct Outline {
  explicit Outline(const Shape &shape) : hull(shape.hull) {
    if (shape.axes.empty())
      return;
    Comb row = shape.getComb().getRow(0);
    int64_t stride = shape.axes.front().stride, start = row.begin % stride;
    columns = {start, start + row.end - row.begin};
    period = columns.end <= stride ? stride : 0;
  }

  bool mayMeet(const Outline &other) const {
    auto meet = [](Interval a, Interval b) {
      return a.begin < b.end && b.begin < a.end;
    };
    return meet(hull, other.hull) && (period == 0 || period != other.period ||
                                      meet(columns, other.columns));
  }

  void add(const Outline &other) {
    auto widen = [](Interval &a, Interval b) {
      a = {std::min(a.begin, b.begin), std::max(a.end, b.end)};
    };
    widen(hull, other.hull);
    widen(columns, other.columns);
    period = period == other.period ? period : 0;
  }

  Interval hull;
  /// Unless `period` is 0, every address modulo it is in `columns`.
  int64_t period = 0;
  Interval columns{};
};

/// One box of one operation, with addresses counted from the arena's start.
struct Access {
  Outline outline;
  /// Or, past the stream's cores, a transfer that holds the box.
  int64_t core;
  /// It has left the ring once its core has been given this many operations.
  int64_t retiresAt;
  Operation *op;
  BoxAttr box;
};

/// The accesses that are in a ring, and some that have left, oldest first.
struct Window {
  static constexpr size_t numLevels = 3;
  /// How many accesses one outline of a level holds: 8, 64 or 512.
  static constexpr size_t getSpan(size_t level) { return 8 << 3 * level; }

  void append(const Access &access) {
    for (size_t level = 0; level < numLevels; ++level)
      if ((accesses.size() & (getSpan(level) - 1)) == 0)
        outlines[level].push_back(access.outline);
      else
        outlines[level].back().add(access.outline);
    accesses.push_back(access);
  }

  /// Lowers `end` past whole outlines that cannot meet `outline`.
  size_t skip(const Outline &outline, size_t end) const {
    for (size_t level = numLevels; end > 0 && level-- > 0;) {
      size_t shift = 3 * level + 3, i = (end - 1) >> shift;
      if (outline.mayMeet(outlines[level][i]))
        continue;
      end = i << shift;
      // Only at the end of a wider outline is that one worth a look.
      level = i % 8 == 0 ? numLevels : level + 1;
    }
    return end;
  }

  std::vector<Access> accesses;
  std::array<std::vector<Outline>, numLevels> outlines;
  /// How many accesses it may hold before those that have left are dropped.
  size_t limit = 0;
  /// How often checks have come upon one since then.
  size_t wasted = 0;
};

/// Buffers that share memory.
struct Bank {
  Window reads;
  Window writes;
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

  bool isInRing(const Access &access) const {
    return issued[access.core] < access.retiresAt;
  }
  LogicalResult admit(Operation *op, int64_t core, int64_t depth);
  LogicalResult admit(Operation *op, BoxAttr box, int64_t core, int64_t depth);
  void hold(Operation *op);
  LogicalResult check(const Access &access, Comb comb, Window &earlier);
  void dropRetired(Window &window);
  LogicalResult report(Access later, Access earlier, Interval overlap) const;

  /// Only for the buffers that one core can write and another can see.
  DenseMap<Attribute, Place> places;
  std::vector<Bank> banks;
  int64_t numCores = 0;
  std::vector<int64_t> issued;
  DenseMap<Value, int64_t> holders;
  std::vector<Access> spare;
};
} // namespace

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
    Operation *op = access.op;
    text << "operation "
         << std::distance(op->getBlock()->begin(), op->getIterator()) << " (";
    if (auto run = dyn_cast<RunOp>(op))
      text << run.getKernelAttr() << " on core " << access.core;
    else
      text << op->getName().getStringRef();
    text << ") " << stringifyMode(access.box.getMode()) << "s bytes ["
         << overlap.begin - offset << ", " << overlap.end - offset << ") of "
         << access.box.getBuffer();
  };
  InFlightDiagnostic error = emitError(later.op->getLoc(), "hazard: ");
  describe(*error.getUnderlyingDiagnostic(), later);
  Diagnostic &note = error.attachNote(earlier.op->getLoc()) << "while ";
  describe(note, earlier);
  if (earlier.core >= numCores)
    note << "; it holds them until its wait";
  else
    note << "; no-ops needed on core " << earlier.core << ": "
         << earlier.retiresAt - issued[earlier.core];
  return error;
}

void Replay::dropRetired(Window &window) {
  spare.swap(window.accesses);
  window.accesses.clear();
  for (std::vector<Outline> &level : window.outlines)
    level.clear();
  for (const Access &access : spare)
    if (isInRing(access))
      window.append(access);
  window.limit = 2 * window.accesses.size() + 16;
  window.wasted = 0;
}

LogicalResult Replay::check(const Access &access, Comb comb, Window &earlier) {
  if (earlier.wasted > earlier.accesses.size())
    dropRetired(earlier);
  size_t end = earlier.accesses.size();
  while ((end = earlier.skip(access.outline, end)) > 0) {
    for (size_t first = llvm::alignDown(end - 1, Window::getSpan(0));
         end > first;) {
      const Access &other = earlier.accesses[--end];
      if (!access.outline.mayMeet(other.outline))
        continue;
      earlier.wasted += !isInRing(other);
      if (other.core == access.core || !isInRing(other))
        continue;
      Shape shape(other.box, other.outline.hull.begin - other.box.getOffset());
      if (std::optional<Interval> overlap = intersect(comb, shape.getComb()))
        return report(access, other, *overlap);
    }
  }
  return success();
}

LogicalResult Replay::admit(Operation *op, BoxAttr box, int64_t core,
                            int64_t depth) {
  auto place = places.find(box.getBuffer());
  if (place == places.end())
    return success();
  Shape shape(box, place->second.offset);
  if (shape.hull.isEmpty())
    return success();
  Access access{Outline(shape), core, issued[core] + 1 + depth, op, box};

  Bank &bank = banks[place->second.bank];
  bool writes = box.getMode() == Mode::write;
  if (failed(check(access, shape.getComb(), bank.writes)) ||
      (writes && failed(check(access, shape.getComb(), bank.reads))))
    return failure();
  Window &window = writes ? bank.writes : bank.reads;
  if (window.accesses.size() >= window.limit)
    dropRetired(window);
  window.append(access);
  return success();
}

LogicalResult Replay::admit(Operation *op, int64_t core, int64_t depth) {
  for (BoxAttr box : getBoxes(op))
    if (failed(admit(op, box, core, depth)))
      return failure();
  ++issued[core];
  return success();
}

/// A transfer in flight is like a core of its own, whose ring its wait empties.
void Replay::hold(Operation *op) {
  int64_t holder = holders[op->getResult(0)] = std::ssize(issued);
  issued.push_back(0);
  for (BoxAttr box : getBoxes(op)) {
    auto place = places.find(box.getBuffer());
    if (place == places.end())
      continue;
    Bank &bank = banks[place->second.bank];
    Shape shape(box, place->second.offset);
    Access access{Outline(shape), holder, 1, op, box};
    (box.getMode() == Mode::write ? bank.writes : bank.reads).append(access);
  }
}

LogicalResult Replay::run(StreamOp stream) {
  // The cores join between streams.
  llvm::fill(banks, Bank());
  numCores = *stream.getCores();
  issued.assign(numCores, 0);
  int64_t depth = *stream.getDepth();
  for (Operation &op : stream.getOps()) {
    if (auto nop = dyn_cast<NopOp>(op)) {
      ++issued[nop.getCore()];
      continue;
    }
    if (auto wait = dyn_cast<WaitOp>(op))
      ++issued[holders.at(wait.getTransfer())];
    auto run = dyn_cast<RunOp>(op);
    if (failed(admit(&op, run ? *run.getCore() : 0, depth)))
      return failure();
    if (startsTransfer(&op))
      hold(&op);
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
