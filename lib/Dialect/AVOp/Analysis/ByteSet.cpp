//===- ByteSet.cpp - A union of boxes -------------------------------------===//

#include "ByteSet.h"

using namespace mlir;
using namespace mlir::avop;

static constexpr size_t maxPeriods = 8;
static constexpr int64_t maxSteps = 1 << 22;

bool ByteSet::Node::operator==(const Node &) const = default;

void ByteSet::expect(const Shape &shape) {
  for (Axis axis : shape.axes)
    if (periods.size() < maxPeriods &&
        !llvm::is_contained(periods, axis.stride))
      periods.insert(llvm::lower_bound(periods, axis.stride, std::greater()),
                     axis.stride);
}

static Comb shift(Comb comb, int64_t bytes) {
  return {comb.begin - bytes, comb.end - bytes, comb.axes};
}

/// One insertion or search. A comb's addresses count from the start of the row
/// at hand, which has `length` bytes and ignores the rest of the comb.
class ByteSet::Walk {
public:
  void insert(Node &node, int64_t length, ArrayRef<int64_t> periods, Comb comb);
  Interval findMissing(const Node &node, int64_t length,
                       ArrayRef<int64_t> periods, Comb comb);

  int64_t steps = 0;

private:
  /// Takes rows `[first, end)` that all see the same, and what the first sees.
  using Visit = function_ref<bool(int64_t first, int64_t end, Comb)>;
  bool forEachRun(Comb comb, int64_t length, int64_t period, Visit visit);
};

/// Stops, and returns false, when `visit` does.
bool ByteSet::Walk::forEachRun(Comb comb, int64_t length, int64_t period,
                               Visit visit) {
  int64_t begin = std::max<int64_t>(comb.begin, 0);
  int64_t end = std::min(comb.end, length);
  if (begin >= end)
    return true;
  if (++steps > maxSteps)
    return false;
  int64_t stride = comb.getStride();
  if (stride > period ||
      (stride != 0 && comb.findRow(begin) == comb.findRow(end - 1))) {
    for (int64_t row :
         llvm::seq_inclusive(comb.findRow(begin), comb.findRow(end - 1)))
      if (!forEachRun(comb.getRow(row), length, period, visit))
        return false;
    return true;
  }

  auto visitRows = [&](int64_t first, int64_t end) {
    return ++steps <= maxSteps &&
           visit(first, end, shift(comb, first * period));
  };
  if (period == 1)
    return visitRows(begin, end);
  // Inside its hull a comb is periodic.
  int64_t row = begin / period, whole = end / period;
  if (begin != row * period) {
    if (!visitRows(row, row + 1))
      return false;
    ++row;
  }
  bool alike = stride == 0 || stride == period || period % stride == 0;
  for (int64_t next; row < whole; row = next)
    if (!visitRows(row, next = alike ? whole : row + 1))
      return false;
  return row * period >= end || visitRows(row, row + 1);
}

static bool fills(Comb comb, int64_t length) {
  return comb.axes.empty() && comb.begin <= 0 && comb.end >= length;
}

void ByteSet::Walk::insert(Node &node, int64_t length,
                           ArrayRef<int64_t> periods, Comb comb) {
  if (node.full || fills(comb, length)) {
    node = {true, {}};
    return;
  }
  std::map<int64_t, Rows> &runs = node.runs;
  int64_t period = periods.front();
  // Makes a run start at `row` if one holds it, and returns the first from
  // there.
  auto cut = [&](int64_t row) {
    auto next = runs.lower_bound(row);
    if (next == runs.begin() || std::prev(next)->second.end <= row)
      return next;
    Rows &before = std::prev(next)->second;
    next = runs.emplace_hint(next, row, before);
    before.end = row;
    return next;
  };
  forEachRun(comb, length, period, [&](int64_t first, int64_t end, Comb part) {
    cut(end);
    auto run = cut(first);
    for (int64_t row = first; row < end;) {
      if (run == runs.end() || run->first > row)
        run = runs.emplace_hint(
            run, row,
            Rows{run == runs.end() ? end : std::min(end, run->first), {}});
      // The last row may be cut short.
      insert(run->second.node, std::min(period, length - row * period),
             periods.drop_front(), part);
      row = run->second.end;
      const Node &inner = run->second.node;
      run =
          inner.full || !inner.runs.empty() ? std::next(run) : runs.erase(run);
    }
    // Equal neighbours join, from the run before `first` to the one at `end`.
    run = runs.lower_bound(first);
    if (run != runs.begin())
      --run;
    while (run != runs.end() && run->first < end) {
      auto after = std::next(run);
      if (after != runs.end() && run->second.end == after->first &&
          run->second.node == after->second.node) {
        run->second.end = after->second.end;
        runs.erase(after);
      } else {
        run = after;
      }
    }
    return true;
  });
  if (runs.size() == 1 && runs.begin()->first == 0 &&
      runs.begin()->second.node.full &&
      runs.begin()->second.end * period >= length)
    node = {true, {}};
}

Interval ByteSet::Walk::findMissing(const Node &node, int64_t length,
                                    ArrayRef<int64_t> periods, Comb comb) {
  if (node.full)
    return {};
  if (node.runs.empty())
    return intersect(comb, {0, length, {}}).value_or(Interval{});
  Interval missing{};
  int64_t period = periods.front();
  forEachRun(comb, length, period, [&](int64_t first, int64_t end, Comb part) {
    auto run = node.runs.upper_bound(first);
    if (run != node.runs.begin() && std::prev(run)->second.end > first)
      --run;
    for (int64_t row = first; row < end && missing.isEmpty();) {
      int64_t start = row * period;
      if (run != node.runs.end() && run->first <= row) {
        missing =
            findMissing(run->second.node, std::min(period, length - start),
                        periods.drop_front(), part);
        row = (run++)->second.end;
      } else {
        row = run == node.runs.end() ? end : std::min(end, run->first);
        missing =
            findMissing({}, std::min(row * period, length) - start, {}, part);
      }
      missing = {missing.begin + start, missing.end + start};
    }
    return missing.isEmpty();
  });
  return missing;
}

LogicalResult ByteSet::insert(Comb comb) {
  Walk walk;
  walk.insert(root, 4 * maxBytes, periods, comb);
  return success(walk.steps <= maxSteps);
}

FailureOr<Interval> ByteSet::findMissing(Comb comb) const {
  Walk walk;
  Interval missing = walk.findMissing(root, 4 * maxBytes, periods, comb);
  if (walk.steps > maxSteps)
    return failure();
  return missing;
}
