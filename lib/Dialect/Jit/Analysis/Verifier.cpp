//===- Verifier.cpp - No overruns and no races ----------------------------===//
//
// Each proof shows that a set of inequalities has no solution. Within its
// sizes, an array that is written has one address for each tuple of indices.
// So two chunks do not meet if their indices differ on some axis.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Jit/Analysis/Verifier.h"

#include "Touches.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"

#include <numeric>

using namespace mlir;
using namespace mlir::avop;
using jit::Touch;
using jit::Touches;

/// Further rows are dropped, which can lose a proof but not make a false one.
static constexpr size_t maxRows = 200;
/// A wider range says nothing that a proof could need.
static constexpr Wide maxRange = Wide(1) << 48;

/// Rounds `row` to the integers, and keeps only the tightest of its kind.
static void addRow(Facts &rows, Form row) {
  int64_t unit = 0;
  for (int64_t coefficient : llvm::make_second_range(row.terms))
    unit = std::gcd(unit, coefficient);
  if (row.unknown || (!unit && row.constant >= 0))
    return;
  if (unit > 1) {
    for (int64_t &coefficient : llvm::make_second_range(row.terms))
      coefficient /= unit;
    row.constant = floorDivide(row.constant, unit);
  }
  Form *same =
      llvm::find_if(rows, [&](Form &x) { return x.terms == row.terms; });
  if (same != rows.end())
    same->constant = std::min(same->constant, row.constant);
  else if (rows.size() < maxRows || !unit)
    rows.push_back(std::move(row));
}

static bool isContradiction(const Facts &rows) {
  return llvm::any_of(rows, [](const Form &row) { return row.isConstant(); });
}

/// Fourier-Motzkin elimination, of the atom that makes the fewest rows first.
/// Unlike `boundByElimination`, it can stop early, and needs no finite ranges.
static Facts project(const Facts &facts, function_ref<bool(Atom)> isKept) {
  Facts rows;
  for (const Form &fact : facts)
    addRow(rows, fact);
  while (!isContradiction(rows)) {
    llvm::SmallMapVector<Atom, std::array<int64_t, 3>, 16> counts;
    for (const Form &row : rows)
      for (auto [atom, coefficient] : row.terms)
        if (!isKept(atom)) {
          auto &count = counts[atom];
          ++count[coefficient > 0];
          count[2] |= std::abs(coefficient) > 1;
        }
    if (counts.empty())
      return rows;
    Atom atom = std::ranges::min(counts, {}, [](const auto &entry) {
                  auto [above, below, isScaled] = entry.second;
                  // Scaled atoms go last, which leaves factors to round by.
                  return std::pair(above && below && isScaled,
                                   above * below - above - below);
                }).first;
    Facts lower, upper, rest;
    for (Form &row : rows) {
      int64_t coefficient = row.getCoefficient(atom);
      (!coefficient      ? rest
       : coefficient > 0 ? lower
                         : upper)
          .push_back(std::move(row));
    }
    rows = std::move(rest);
    for (const Form &x : lower)
      for (const Form &y : upper)
        addRow(rows, Form::combine(-y.getCoefficient(atom), x,
                                   x.getCoefficient(atom), y));
  }
  return {-1};
}

static bool isImpossible(const Facts &facts) {
  return isContradiction(project(facts, [](Atom) { return false; }));
}

static Facts operator+(Facts some, const Facts &others) {
  some.append(others);
  return some;
}

namespace {
/// Touches that differ only by constants, as those of unrolled code do.
struct Group {
  const Touch *first;
  SmallVector<const Touch *> members;
  /// For each axis, the range of the members' indices less the first one's.
  SmallVector<Bounds, 2> spread;
};

/// After the function's atoms come the second chunk's copies of them, then the
/// two chunks' blocks, and then the indices of the element where they meet.
class Solver {
public:
  /// A proof may take the two cases of up to `splits` minima and maxima.
  explicit Solver(const Touches &found, size_t splits = 0)
      : found(found), count(found.isLocal.size()), splits(splits) {}

  bool isInRange(const Group &group, size_t axis) const;
  /// What holds of the element and the block. With `briefly`, that is in terms
  /// of no local atom.
  Facts describe(const Group &group, bool briefly) const;
  /// What the loops outside an index say of it, which is much less to solve.
  Facts describeAxis(const Group &group, size_t axis) const;
  bool areApart(const Facts &some, Facts others) const;
  bool areApart(const Group &some, const Group &others) const;

private:
  Facts close(Facts facts) const;
  bool isRefuted(const Facts &facts) const;
  bool isRefutedByCases(const Facts &facts, ArrayRef<Atom> extremes) const;
  bool isNatural(const Form &form, const Touch &touch) const;

  const Touches &found;
  Atom count;
  size_t splits;
};
} // namespace

/// Adds what is known of the atoms in `facts`.
Facts Solver::close(Facts facts) const {
  DenseSet<Atom> seen;
  for (size_t i = 0; i < facts.size(); ++i)
    for (auto terms = facts[i].terms;
         Atom atom : llvm::make_first_range(terms)) {
      if (atom >= count || !seen.insert(atom).second)
        continue;
      const Definition &definition = found.atoms[atom];
      facts.append(definition.relations);
      if (found.counters.contains(atom) ||
          definition.kind == Definition::Quotient)
        continue;
      Bounds range = found.atoms.getRanges()[atom];
      if (range.low > -maxRange)
        facts.push_back(Form::ofAtom(atom) - range.low);
      if (range.high < maxRange)
        facts.push_back(Form(range.high) - Form::ofAtom(atom));
    }
  return facts;
}

bool Solver::isRefuted(const Facts &facts) const {
  Facts violation = close(facts);
  if (isImpossible(violation))
    return true;
  if (found.assumptions.empty())
    return false;
  violation =
      project(violation, [&](Atom atom) { return atom < found.assumedAtoms; });
  return llvm::any_of(found.assumptions, [&](ArrayRef<Facts> cases) {
    return llvm::all_of(cases, [&](const Facts &some) {
      return isImpossible(close(some) + violation);
    });
  });
}

/// No inequality says that a maximum is one of its operands.
bool Solver::isRefutedByCases(const Facts &facts,
                              ArrayRef<Atom> extremes) const {
  if (isRefuted(facts))
    return true;
  if (extremes.empty())
    return false;
  const Definition &extreme = found.atoms[extremes.front()];
  return llvm::all_of(std::array{extreme.a, extreme.b}, [&](const Form &side) {
    Form gap = side - Form::ofAtom(extremes.front());
    return isRefutedByCases(facts + Facts{gap, gap * -1},
                            extremes.drop_front());
  });
}

bool Solver::isNatural(const Form &form, const Touch &touch) const {
  if (found.atoms.getRange(form).low >= 0)
    return true;
  Facts violation = touch.facts + Facts{-1 - form};
  // Those that are nearest to the index come first.
  llvm::SetVector<Atom> sources;
  SmallVector<Atom> extremes;
  sources.insert_range(llvm::make_first_range(form.terms));
  for (size_t i = 0; i < sources.size() && extremes.size() < splits; ++i) {
    const Definition &atom = found.atoms[sources[i]];
    if (atom.kind == Definition::Min || atom.kind == Definition::Max)
      extremes.push_back(sources[i]);
    for (const Form &operand : {atom.a, atom.b})
      sources.insert_range(llvm::make_first_range(operand.terms));
  }
  return isRefutedByCases(violation, extremes);
}

bool Solver::isInRange(const Group &group, size_t axis) const {
  const Touch &touch = *group.first;
  const Form &index = touch.indices[axis];
  return isNatural(index + group.spread[axis].low, touch) &&
         isNatural(touch.sizes[axis] - 1 - index - group.spread[axis].high,
                   touch);
}

static Group makeGroup(const Touch &touch) {
  return {
      &touch, {&touch}, SmallVector<Bounds, 2>(touch.indices.size(), {0, 0})};
}

Facts Solver::describe(const Group &group, bool briefly) const {
  const Touch &touch = *group.first;
  Form block = Form::ofAtom(2 * count) - touch.block;
  Facts facts = touch.facts + Facts{block, block * -1};
  for (auto [axis, index] : llvm::enumerate(touch.indices)) {
    Form gap = Form::ofAtom(2 * count + 2 + axis) - index;
    facts.append(
        {gap - group.spread[axis].low, Form(group.spread[axis].high) - gap});
  }
  return project(close(std::move(facts)), [&](Atom atom) {
    return !briefly || atom >= count || !found.isLocal[atom];
  });
}

Facts Solver::describeAxis(const Group &group, size_t axis) const {
  Touch outer = *group.first;
  // Atoms are numbered in the order of the code.
  auto getNewest = [](const Form &form) -> Atom {
    return form.terms.empty() ? 0 : form.terms.back().first;
  };
  Atom newest =
      std::max(getNewest(outer.indices[axis]), getNewest(outer.block));
  llvm::erase_if(outer.facts,
                 [&](const Form &fact) { return getNewest(fact) > newest; });
  outer.indices = {outer.indices[axis]};
  return describe({&outer, {}, {group.spread[axis]}}, /*briefly=*/true);
}

bool Solver::areApart(const Facts &some, Facts others) const {
  for (Form &row : others) {
    for (Atom &atom : llvm::make_first_range(row.terms))
      atom += atom == 2 * count                     ? 1
              : atom < count && found.isLocal[atom] ? count
                                                    : 0;
    llvm::sort(row.terms);
  }
  others.append(some);
  Form gap = Form::ofAtom(2 * count) - Form::ofAtom(2 * count + 1);
  return isImpossible(others + Facts{gap - 1}) &&
         isImpossible(others + Facts{-1 - gap});
}

/// Member by member, as the gaps between them may be what keeps them apart.
bool Solver::areApart(const Group &some, const Group &others) const {
  for (const Touch *x : some.members)
    for (const Touch *y : others.members)
      if (!areApart(describe(makeGroup(*x), /*briefly=*/false),
                    describe(makeGroup(*y), /*briefly=*/false)))
        return false;
  return true;
}

static std::vector<Group> findGroups(const Touches &found) {
  std::vector<Group> groups;
  std::map<std::tuple<void *, bool, const int64_t *, Operation *, Facts>,
           size_t>
      numbers;
  for (const Touch &touch : found.all) {
    Facts key(touch.indices.begin(), touch.indices.end());
    for (Form &index : key)
      index.constant = 0;
    key.push_back(touch.block);
    key.append(touch.facts);
    auto [entry, added] = numbers.try_emplace(
        {touch.memref.getAsOpaquePointer(), touch.writes, touch.trusted.data(),
         touch.chunks, std::move(key)},
        groups.size());
    if (added) {
      groups.push_back(makeGroup(touch));
      continue;
    }
    Group &group = groups[entry->second];
    group.members.push_back(&touch);
    for (auto [spread, own, first] :
         llvm::zip(group.spread, touch.indices, group.first->indices)) {
      Wide gap = own.constant - first.constant;
      spread = spread.join({gap, gap});
    }
  }
  return groups;
}

/// A store that another chunk's access may meet, and that access.
static std::optional<std::pair<Operation *, Operation *>>
findRace(ArrayRef<Group> groups, const Solver &solver) {
  std::map<const Group *, Facts> briefs;
  auto getBrief = [&](const Group &group) -> const Facts & {
    auto [entry, added] = briefs.try_emplace(&group);
    if (added)
      entry->second = solver.describe(group, /*briefly=*/true);
    return entry->second;
  };
  for (const Group &store : groups)
    if (const Touch &x = *store.first; x.writes && x.chunks)
      for (const Group &other : groups)
        if (const Touch &y = *other.first;
            x.memref == y.memref && x.chunks == y.chunks &&
            (!y.writes || &store <= &other) &&
            !solver.areApart(getBrief(store), getBrief(other)) &&
            llvm::none_of(llvm::seq(store.spread.size()),
                          [&](size_t axis) {
                            return solver.areApart(
                                solver.describeAxis(store, axis),
                                solver.describeAxis(other, axis));
                          }) &&
            !solver.areApart(store, other))
          return std::pair(x.op, y.op);
  return std::nullopt;
}

LogicalResult jit::verifyKernel(func::FuncOp function) {
  FailureOr<Touches> found = findFinalTouches(function);
  if (failed(found))
    return failure();
  // Vector code hides some of what the early proof saw, so this one tries
  // harder.
  Solver solver(*found, /*splits=*/4);
  std::vector<Group> groups = findGroups(*found);
  for (const Group &group : groups)
    for (size_t axis : llvm::seq(group.spread.size()))
      if (const Touch &touch = *group.first;
          !llvm::is_contained(touch.trusted, int64_t(axis)) &&
          !solver.isInRange(group, axis))
        return emitError(touch.op->getLoc(), "overrun: ")
               << touch.op->getName() << " may "
               << (touch.writes ? "write" : "read") << " past an end of axis "
               << axis << " of its array";
  if (auto race = findRace(groups, solver))
    return emitError(race->first->getLoc(), "race: ")
           << race->first->getName() << " may write an element that another "
           << "chunk's " << race->second->getName() << " touches";
  return success();
}

void jit::markTrustedAxes(func::FuncOp function) {
  Touches found = findEarlyTouches(function, function);
  Solver solver(found);
  for (const Group &group : findGroups(found)) {
    SmallVector<int64_t> doubtful;
    for (size_t axis : llvm::seq(group.spread.size()))
      if (!solver.isInRange(group, axis))
        doubtful.push_back(int64_t(axis));
    for (const Touch *touch : group.members) {
      auto axes = llvm::filter_to_vector(doubtful, [&](int64_t axis) {
        return group.members.size() == 1 ||
               !solver.isInRange(makeGroup(*touch), axis);
      });
      if (!axes.empty())
        touch->op->setAttr(trustedAttrName,
                           DenseI64ArrayAttr::get(function.getContext(), axes));
    }
  }
}

bool jit::areIndependent(ChunksOp chunks) {
  Touches found =
      findEarlyTouches(chunks->getParentOfType<func::FuncOp>(), chunks);
  return !findRace(findGroups(found), Solver(found));
}
