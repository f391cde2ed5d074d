//===- WeakDirections.cpp - Newton's method where slopes hide -------------===//
//
// In an ill-conditioned problem, the rounding of the point hides the slope in
// the directions of least curvature, though the value may fall far along them.
// A basis of conjugate directions parts them from the others. Each is probed
// afresh, with a step of its own length, so a least-squares fit is limited by
// the condition of its matrix and not by the square of that. A penalty adds its
// slope but no curvature, and zero is taken for the kink of a separable one.
//
//===----------------------------------------------------------------------===//

#include "WeakDirections.h"

#include <algorithm>
#include <valarray>

using namespace cel::runtime;

static constexpr int maxPasses = 6, maxSweeps = 8, maxBases = 64,
                     maxShortenings = 4;

/// The real numbers of all variables, end to end, on the host.
using List = std::valarray<double>;

static double dot(const List &a, const List &b) { return (a * b).sum(); }

namespace {
class Basis {
public:
  Basis(Problem &problem, const Vector &trial, const Vector &trialGradient,
        Penalty *penalty);

  bool descend();

private:
  struct Point {
    /// The gradient is the smooth part's, and the pull the penalty's.
    List x, gradient, pull;
    double value;

    double getSlope(const List &way) const { return dot(gradient + pull, way); }
  };
  struct Direction {
    List way;
    double curvature;
    /// The element that it began as.
    size_t axis;
  };

  template <typename Use> void visit(const Use &use) const;
  List read(const Vector &vector, double otherwise = 0) const;
  Point evaluate(const List &x);
  std::pair<double, size_t> findRoom(const List &way) const;
  List probe(const List &way, double t);
  List getAxis(size_t i) const;
  bool hasKinksAtZero() const { return penalty && problem.structure.separable; }
  bool isFree(size_t i) const {
    return !blocks[i] && here.x[i] > lower[i] && here.x[i] < upper[i] &&
           !(hasKinksAtZero() && here.x[i] == 0);
  }
  void measureDiagonal();
  bool conjugate(Direction &direction, double least);
  void findDirections();
  bool step(const Direction &direction);
  bool sweep();

  Problem &problem;
  const Vector &trial, &trialGradient;
  Penalty *penalty;
  const double epsilon;
  const List lower, upper;
  Point here;
  /// The Hessian's, where that is positive.
  List diagonal;
  /// The squares of the point and of a probe, in the Hessian.
  double energy = 0, probeEnergy = 0;
  std::vector<Direction> directions;
  /// The elements that have cut a step short, though they may be off a bound.
  std::vector<bool> blocks;
  /// Whether other elements are free than when the directions were found.
  bool isStale = false;
};
} // namespace

Basis::Basis(Problem &problem, const Vector &trial, const Vector &trialGradient,
             Penalty *penalty)
    : problem(problem), trial(trial), trialGradient(trialGradient),
      penalty(penalty), epsilon(problem.getEpsilon()),
      lower(read(problem.bounds.lower, -INFINITY)),
      upper(read(problem.bounds.upper, INFINITY)),
      here(evaluate(read(problem.x))), diagonal(lower.size()),
      blocks(lower.size()) {}

/// Calls `use` with each variable's type of number, index and places in a list.
template <typename Use> void Basis::visit(const Use &use) const {
  for (size_t v = 0, first = 0; v < problem.x.size(); ++v) {
    std::slice places(first, problem.space.getSize(v), 1);
    if (problem.space.getEpsilon(v) > 1e-10)
      use(float{}, v, places);
    else
      use(double{}, v, places);
    first += places.size();
  }
}

List Basis::read(const Vector &vector, double otherwise) const {
  List list(problem.countUnknowns());
  visit([&]<typename T>(T, size_t v, std::slice places) {
    std::ranges::copy(problem.space.read(vector, v, static_cast<T>(otherwise)),
                      &list[places.start()]);
  });
  return list;
}

Basis::Point Basis::evaluate(const List &x) {
  visit([&]<typename T>(T, size_t v, std::slice places) {
    std::vector<T> numbers;
    for (size_t i = places.start(); numbers.size() < places.size(); ++i)
      numbers.push_back(static_cast<T>(std::clamp(x[i], lower[i], upper[i])));
    problem.space.write(numbers, trial, v);
  });
  double value = problem.evaluate(trial, trialGradient);
  if (penalty)
    value += penalty->evaluate(trial).value;
  return {read(trial), read(trialGradient),
          penalty ? read(penalty->pull) : List(x.size()), value};
}

/// The multiple of `way` that reaches a bound, and the element that does.
std::pair<double, size_t> Basis::findRoom(const List &way) const {
  std::pair<double, size_t> room{INFINITY, 0};
  for (size_t i = 0; i < way.size(); ++i)
    if (way[i] != 0)
      room = std::min(
          room, {((way[i] > 0 ? upper : lower)[i] - here.x[i]) / way[i], i});
  return room;
}

/// The Hessian times `way`, from a step of up to `t` on the side that has room.
List Basis::probe(const List &way, double t) {
  double ahead = std::min(t, findRoom(way).first),
         back = std::min(t, findRoom(-way).first);
  t = ahead >= back ? ahead : -back;
  Point there = evaluate(here.x + t * way);
  return (there.gradient - here.gradient) / t + 0 * there.value;
}

List Basis::getAxis(size_t i) const {
  List axis(lower.size());
  axis[i] = 1;
  return axis;
}

void Basis::measureDiagonal() {
  std::vector<double> squares = problem.space.dot(problem.x, problem.x);
  List sizes(lower.size());
  visit([&](auto, size_t v, std::slice places) {
    auto count = static_cast<double>(places.size());
    sizes[places] = squares[v] > 0 ? std::sqrt(squares[v] / count) : 1;
  });
  bool quadratic = problem.structure.quadratic != 0;
  double reach = quadratic ? 10 : std::cbrt(epsilon);
  List free(lower.size());
  for (size_t i = 0; i < diagonal.size(); ++i) {
    double curvature =
        lower[i] < upper[i] ? probe(getAxis(i), reach * sizes[i])[i] : 0;
    diagonal[i] = curvature > 0 && std::isfinite(curvature) ? curvature : 0;
    free[i] = isFree(i) ? here.x[i] : 0;
  }
  // Bounds may leave no room to probe along the whole point, whose parts may
  // cancel. A probe that fails is NaN.
  energy = dot(here.x, probe(here.x, reach));
  if (problem.hasBounds())
    energy = std::fmin(energy, dot(free, probe(free, reach)));
  energy = std::fmax(energy, 0);
  // The rounding in a gradient follows the diagonal.
  double bulk = dot(diagonal, here.x * here.x) + std::abs(here.value);
  probeEnergy = quadratic ? square(reach) * bulk
                          : energy / 1e3 + square(100 * epsilon) * bulk;
}

/// Gram-Schmidt, repeated until it removes little. Gives up once the curvature
/// is down to `least` times that of the diagonal.
bool Basis::conjugate(Direction &direction, double least) {
  auto &[way, curvature, axis] = direction;
  auto isStrong = [&] {
    return direction.curvature >
           least * dot(diagonal, direction.way * direction.way);
  };
  for (int pass = 0; pass < maxPasses && isStrong(); ++pass) {
    List product = probe(way, std::sqrt(probeEnergy / curvature));
    curvature = dot(way, product);
    double removed = 0;
    for (const Direction &earlier : directions) {
      double share = dot(earlier.way, product) / earlier.curvature;
      way -= share * earlier.way;
      removed += square(share) * earlier.curvature;
    }
    bool isConjugate = removed < curvature / 100;
    // The difference is mostly rounding, if it is small.
    curvature = std::max(curvature - removed, std::abs(curvature) / 1e4);
    if (isConjugate)
      return isStrong();
  }
  return false;
}

/// The strongest directions come first, as a weak one passes its rounding on to
/// those after it. What rounding could explain, as in a valley of minima, is
/// left out.
void Basis::findDirections() {
  directions.clear();
  isStale = false;
  std::vector<Direction> left, held;
  for (size_t i = 0; i < diagonal.size(); ++i)
    if (diagonal[i] > 0)
      (isFree(i) ? left : held).push_back({getAxis(i), diagonal[i], i});
  double rounding =
      square(epsilon) * (16 + static_cast<double>(diagonal.size()) / 4);
  for (double least = 1; least > rounding && !problem.interrupted;) {
    least = std::max(least / 100, rounding);
    for (auto next = left.begin(); next != left.end();)
      if (conjugate(*next, least)) {
        directions.push_back(*next);
        next = left.erase(next);
      } else {
        ++next;
      }
  }
  // Each of these takes one element off its bound, and leaves the others.
  std::erase_if(held,
                [&](Direction &next) { return !conjugate(next, rounding); });
  directions.insert(directions.end(), held.begin(), held.end());
}

/// Moves if both the value and the slope bear out what the curvature promised.
bool Basis::step(const Direction &direction) {
  // A residual is rounded as its terms are, which may be far larger.
  double height = std::abs(here.value);
  double least = epsilon * (10 * height + 2 * std::sqrt(height * energy)) +
                 square(problem.getTolerance()) * energy;
  List way =
      -here.getSlope(direction.way) / direction.curvature * direction.way;
  double slope = here.getSlope(way);
  if (penalty && -slope / 2 > least) {
    // At a kink the penalty's slope depends on the side.
    double ahead = dot(here.gradient + evaluate(here.x + way / 1e3).pull, way);
    double share = std::max(ahead / slope, 0.0);
    way *= share;
    slope = share * ahead;
  }
  auto [room, nearest] = findRoom(way);
  bool meetsKink = false;
  for (size_t i = 0; hasKinksAtZero() && i < way.size(); ++i)
    if (double t = -here.x[i] / way[i]; t > 0 && t < room)
      std::tie(room, nearest, meetsKink) = std::tuple(t, i, true);
  bool wasHeld = !isFree(direction.axis);
  if (room < 1 && -slope / 2 > least && isFree(nearest))
    blocks[nearest] = isStale = true;
  double t = std::min(1.0, room);
  for (int i = 0; i < maxShortenings; ++i, t /= 4) {
    double promised = -slope * t * (1 - t / 2);
    if (!(promised > least))
      break;
    List next = here.x + t * way;
    if (meetsKink && t == room)
      next[nearest] = 0;
    Point there = evaluate(next);
    double fall = here.value - there.value;
    double bySlopes =
        -t * (2 * slope + dot(there.gradient - here.gradient, way)) / 2;
    if (fall > promised / 2 && std::abs(fall - bySlopes) < fall / 2) {
      here = there;
      problem.value = there.value;
      problem.space.copy(trial, problem.x);
      if (wasHeld) {
        blocks[direction.axis] = false;
        isStale = true;
      }
      return true;
    }
  }
  return false;
}

/// Returns whether the steps have come to an end.
bool Basis::sweep() {
  for (int sweeps = 0; sweeps < maxSweeps; ++sweeps) {
    bool moved = false;
    for (const Direction &direction : directions)
      moved |= step(direction);
    if (isStale || !moved)
      return !isStale;
  }
  return false;
}

bool Basis::descend() {
  double first = here.value;
  for (int bases = 0; bases < maxBases; ++bases) {
    double before = here.value;
    measureDiagonal();
    findDirections();
    // Only a quadratic keeps its curvature.
    if (sweep() && (problem.structure.quadratic || here.value == before))
      return penalty ? here.value < first
                     : !problem.structure.quadratic &&
                           first - here.value > problem.getTolerance() * energy;
  }
  problem.stop = CEL_STOP_SINGULAR;
  return false;
}

Weakness cel::runtime::getWeakness(const Problem &problem) {
  if (problem.getTolerance() >= 1e-4)
    return Weakness::Ignored;
  return problem.countUnknowns() <= longestList &&
                 !problem.objective.executor.transport
             ? Weakness::Searched
             : Weakness::Watched;
}

bool cel::runtime::mayHideFall(const Problem &problem, double gradient,
                               double leastCurvature, double depth) {
  double epsilon = problem.getEpsilon();
  return problem.structure.quadratic &&
         getWeakness(problem) == Weakness::Watched &&
         leastCurvature < 30 * epsilon &&
         gradient / leastCurvature > 100 * epsilon * depth;
}

bool cel::runtime::descendWeakDirections(Problem &problem, const Vector &trial,
                                         const Vector &trialGradient,
                                         Penalty *penalty) {
  return Basis(problem, trial, trialGradient, penalty).descend();
}
