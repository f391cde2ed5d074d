//===- History.cpp - The inverse Hessian of L-BFGS ------------------------===//

#include "History.h"

#include <algorithm>
#include <cmath>

using namespace cel::runtime;

History::History(size_t numVariables, int numSlots)
    : numSlots(numSlots), variables(numVariables) {}

int History::getNextSlot() const {
  return slots.empty() ? 0 : (slots.back() + 1) % numSlots;
}

void History::freeNextSlot() { std::erase(slots, getNextSlot()); }

void History::update(const VariableSums &sums, int slot) {
  for (size_t j = 0; j < slots.size(); ++j) {
    int old = slots[j];
    sy[old][slot] = sg[old] = 0;
    for (size_t v = 0; v < sums.size(); ++v) {
      const Sums::Pair &pair = sums[v].pairs[j];
      sy[old][slot] += pair.sDotChange;
      sg[old] += pair.sDotGradient;
      variables[v].yy[old][slot] = variables[v].yy[slot][old] = pair.yDotChange;
      variables[v].yg[old] = pair.yDotGradient;
    }
  }

  // The cosine of s and y is taken variable by variable, to be free of units.
  double largest = 0;
  for (size_t v = 0; v < sums.size(); ++v) {
    variables[v].yy[slot][slot] = sums[v].changeSquared;
    variables[v].yg[slot] = sums[v].changeDotGradient;
    largest +=
        std::sqrt(sums[v].stepSquared) * std::sqrt(sums[v].changeSquared);
  }
  sy[slot][slot] = total(sums, &Sums::curvature);
  sg[slot] = total(sums, &Sums::stepDotGradient);
  if (sy[slot][slot] > 1e-10 * largest)
    slots.push_back(slot);
}

void History::getDirection(std::span<const double> scales,
                           std::span<Combination> weights) const {
  int count = static_cast<int>(slots.size());
  auto scaledYY = [&](int i, int j) {
    double sum = 0;
    for (size_t v = 0; v < scales.size(); ++v)
      sum += scales[v] * variables[v].yy[i][j];
    return sum;
  };
  double gamma = 1;
  if (count > 0)
    if (int last = slots.back(); scaledYY(last, last) > 0)
      gamma = sy[last][last] / scaledYY(last, last);

  // q = g - sum(alpha y)
  Row alpha{};
  for (int i = count - 1; i >= 0; --i) {
    double sq = sg[slots[i]];
    for (int j = i + 1; j < count; ++j)
      sq -= alpha[j] * sy[slots[i]][slots[j]];
    alpha[i] = sq / sy[slots[i]][slots[i]];
  }

  // H g = gamma scales q + sum(delta s)
  Row delta{};
  for (int i = 0; i < count; ++i) {
    double yr = 0;
    for (size_t v = 0; v < scales.size(); ++v)
      yr += gamma * scales[v] * variables[v].yg[slots[i]];
    for (int j = 0; j < count; ++j)
      yr -= gamma * alpha[j] * scaledYY(slots[i], slots[j]);
    for (int j = 0; j < i; ++j)
      yr += delta[j] * sy[slots[j]][slots[i]];
    delta[i] = alpha[i] - yr / sy[slots[i]][slots[i]];
  }

  for (size_t v = 0; v < scales.size(); ++v) {
    weights[v].gradient = -gamma * scales[v];
    for (int i = 0; i < count; ++i) {
      weights[v].s[i] = -delta[i];
      weights[v].y[i] = gamma * scales[v] * alpha[i];
    }
  }
}
