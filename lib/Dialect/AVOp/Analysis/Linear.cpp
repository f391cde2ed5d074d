//===- Linear.cpp - Linear forms and their bounds -------------------------===//
//
// Bounds come from Fourier-Motzkin elimination. Each inequality is a positive
// combination of earlier ones, rounded to the integers, so forgetting any of
// them only loosens the bound. MLIR's Presburger library would be exact, but a
// model needs thousands of bounds, each in about a microsecond.
//
//===----------------------------------------------------------------------===//

#include "Linear.h"

#include "llvm/ADT/STLExtras.h"

#include <numeric>

using namespace mlir;
using namespace mlir::avop;

static constexpr Wide maxCoefficient = Wide(1) << 54;
static constexpr Wide maxConstant = Wide(1) << 68;
static constexpr size_t maxTerms = 32;
static constexpr size_t maxRows = 128;
/// Stands for the form that is being bounded, and sorts last.
static constexpr Atom goal = ~0u;

static bool exceeds(Wide value, Wide limit) {
  return value > limit || value < -limit;
}

Wide avop::floorDivide(Wide value, Wide divisor) {
  if (value >= 0 && value < divisor)
    return 0;
  Wide quotient = value / divisor;
  return quotient - (quotient * divisor > value);
}

Bounds Bounds::join(Bounds other) const {
  if (isEmpty() || other.isEmpty())
    return isEmpty() ? other : *this;
  return {std::min(low, other.low), std::max(high, other.high)};
}

Form Form::ofAtom(Atom atom) {
  Form form;
  form.terms.emplace_back(atom, 1);
  return form;
}

Form Form::ofUnknown() {
  Form form;
  form.unknown = true;
  return form;
}

Form Form::combine(Wide a, const Form &x, Wide b, const Form &y) {
  if (x.unknown || y.unknown || exceeds(a, maxCoefficient) ||
      exceeds(b, maxCoefficient))
    return ofUnknown();
  Form sum(a * x.constant + b * y.constant);
  const Term *i = x.terms.begin(), *j = y.terms.begin();
  while (i != x.terms.end() || j != y.terms.end()) {
    Atom atom = std::min(i == x.terms.end() ? goal : i->first,
                         j == y.terms.end() ? goal : j->first);
    Wide coefficient = 0;
    if (i != x.terms.end() && i->first == atom)
      coefficient += a * (i++)->second;
    if (j != y.terms.end() && j->first == atom)
      coefficient += b * (j++)->second;
    if (exceeds(coefficient, maxCoefficient))
      return ofUnknown();
    if (coefficient != 0)
      sum.terms.emplace_back(atom, int64_t(coefficient));
  }
  if (exceeds(sum.constant, maxConstant) || sum.terms.size() > maxTerms)
    return ofUnknown();
  return sum;
}

int64_t Form::getCoefficient(Atom atom) const {
  for (const Term &term : terms)
    if (term.first == atom)
      return term.second;
  return 0;
}

Bounds Form::getRange(GetRange rangeOf) const {
  if (unknown)
    return Bounds::ofBits(120);
  Bounds sum{constant, constant};
  for (auto [atom, coefficient] : terms) {
    Bounds range = rangeOf(atom);
    if (range.isEmpty())
      return Bounds::none();
    sum.low += coefficient * (coefficient > 0 ? range.low : range.high);
    sum.high += coefficient * (coefficient > 0 ? range.high : range.low);
  }
  return sum;
}

static bool mentionsGoal(const Form &row) {
  return !row.terms.empty() && row.terms.back().first == goal;
}

namespace {
/// Inequalities `row >= 0`, besides the ranges of the atoms.
class System {
public:
  explicit System(GetRange rangeOf) : rangeOf(rangeOf) {}

  void add(Form row);
  /// The greatest that `goal` can be, if that is below `limit`.
  std::optional<Wide> maximize(Wide limit);

private:
  Atom chooseAtom() const;
  void eliminate(Atom atom);

  GetRange rangeOf;
  SmallVector<Form, 8> rows;
  bool contradictory = false;
};
} // namespace

void System::add(Form row) {
  if (row.unknown)
    return;
  int64_t unit = 0;
  for (const Form::Term &term : row.terms)
    unit = unit == 1 ? 1 : std::gcd(unit, term.second);
  if (unit > 1) {
    for (Form::Term &term : row.terms)
      term.second /= unit;
    row.constant = floorDivide(row.constant, unit);
  }
  if (!mentionsGoal(row)) {
    Bounds range = row.getRange(rangeOf);
    contradictory |= range.isEmpty() || range.high < 0;
    if (range.low >= 0)
      return;
  }
  for (Form &other : rows)
    if (other.terms == row.terms) {
      other.constant = std::min(other.constant, row.constant);
      return;
    }
  if (rows.size() < maxRows)
    rows.push_back(std::move(row));
}

/// Small coefficients go first. Eliminating them loses the fewest integers, and
/// leaves common factors to round by.
Atom System::chooseAtom() const {
  std::pair<int64_t, Atom> best{INT64_MAX, goal};
  for (const Form &row : rows)
    for (Atom atom : llvm::make_first_range(row.terms)) {
      if (atom == goal || atom == best.second)
        continue;
      int64_t largest = 0;
      for (const Form &other : rows)
        if (!mentionsGoal(other))
          largest = std::max(largest, std::abs(other.getCoefficient(atom)));
      best = std::min(best, {largest, atom});
    }
  return best.second;
}

void System::eliminate(Atom atom) {
  SmallVector<Form, 4> lower, upper;
  llvm::erase_if(rows, [&](const Form &row) {
    int64_t coefficient = row.getCoefficient(atom);
    if (coefficient != 0)
      (coefficient > 0 ? lower : upper).push_back(row);
    return coefficient != 0;
  });
  Bounds range = rangeOf(atom);
  lower.push_back(Form::ofAtom(atom) - range.low);
  upper.push_back(range.high - Form::ofAtom(atom));
  for (const Form &x : lower)
    for (const Form &y : upper) {
      int64_t a = x.getCoefficient(atom), b = -y.getCoefficient(atom);
      int64_t unit = std::gcd(a, b);
      add(Form::combine(b / unit, x, a / unit, y));
    }
}

std::optional<Wide> System::maximize(Wide limit) {
  for (Atom atom; !contradictory && (atom = chooseAtom()) != goal;)
    eliminate(atom);
  if (contradictory)
    return std::nullopt;
  // What is left has been rounded to `constant - goal >= 0`.
  return rows.empty() ? limit : std::min(limit, rows.front().constant);
}

Bounds avop::boundByElimination(const Form &form, ArrayRef<Form> facts,
                                GetRange rangeOf) {
  Bounds range = form.getRange(rangeOf);
  if (range.isEmpty() || facts.empty())
    return range;
  auto maximize = [&](Wide sign, Wide limit) {
    System system(rangeOf);
    system.add(form * sign - Form::ofAtom(goal));
    for (const Form &fact : facts)
      system.add(fact);
    return system.maximize(limit);
  };
  std::optional<Wide> high = maximize(1, range.high);
  std::optional<Wide> low = high ? maximize(-1, -range.low) : std::nullopt;
  return low ? Bounds{-*low, *high} : Bounds::none();
}
