//===- Binomial.h - Where to keep checkpoints -------------------*- C++ -*-===//
//
// Griewank and Walther's schedule. With s checkpoints, counting the one at the
// start, and no step taken more than r times, C(s + r, s) states can be visited
// backwards. Counts are below 2^31, so nothing here overflows.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_RUNTIME_BINOMIAL_H
#define CEL_RUNTIME_BINOMIAL_H

#include <algorithm>
#include <cstdint>

namespace cel::runtime {

struct Reach {
  int64_t repeats = 0; ///< The least r that is enough.
  int64_t fewer = 0;   ///< C(s + r - 1, s), which falls short.
};

constexpr Reach findReach(int64_t states, int64_t checkpoints) {
  if (checkpoints == 1)
    return {states - 1, states - 1};
  Reach reach;
  for (int64_t range = 1; range < states;) {
    reach = {reach.repeats + 1, range};
    range = range * (checkpoints + reach.repeats) / reach.repeats;
  }
  return reach;
}

/// How far to go before the next checkpoint, to visit at least two `states`
/// backwards in the fewest steps.
constexpr int64_t findStride(int64_t states, int64_t checkpoints) {
  auto [repeats, fewer] = findReach(states, checkpoints);
  return std::min(fewer,
                  states - fewer * checkpoints / (checkpoints + repeats - 1));
}

/// The steps that a loop takes in all, to reach its end and then visit the
/// state before each step backwards.
constexpr double countSteps(int64_t steps, int64_t checkpoints) {
  auto [repeats, fewer] = findReach(steps, checkpoints);
  int64_t saved = fewer * (checkpoints + repeats) / (checkpoints + 1);
  return static_cast<double>(repeats * steps - saved + 1);
}

} // namespace cel::runtime

#endif // CEL_RUNTIME_BINOMIAL_H
