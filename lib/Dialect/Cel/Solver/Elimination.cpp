//===- Elimination.cpp - A small symmetric system in each lane ------------===//

#include "Elimination.h"

using namespace mlir;
using namespace mlir::cel;

Elimination::Elimination(const Terms &diagonal, const Terms &coupling,
                         const Terms &free)
    : free(free), lower(free.size()), definite(free[0].constant(1)) {
  size_t n = free.size();
  const Term *entry = coupling.begin();
  for (size_t k = 0; k < n; ++k)
    for (size_t i = k + 1; i < n; ++i)
      lower[i].push_back(entry++->project(free[i].apply<AndOp>(free[k])));

  for (size_t i = 0; i < n; ++i) {
    Term pivot = free[i].apply<WhereOp>(diagonal[i], diagonal[i].constant(1));
    for (auto [k, scaled] : llvm::enumerate(solveLower(lower[i]))) {
      lower[i][k] = scaled * inversePivots[k];
      pivot = pivot - scaled * lower[i][k];
    }
    definite = definite.apply<AndOp>(pivot.compare(Predicate::gt, 0.0));
    inversePivots.push_back(pivot.reciprocal());
  }
}

/// Takes as many rows of `L` as `x` has.
Terms Elimination::solveLower(Terms x) const {
  for (size_t i = 0; i < x.size(); ++i)
    for (size_t k = 0; k < i; ++k)
      x[i] = x[i] - lower[i][k] * x[k];
  return x;
}

Terms Elimination::solve(const Terms &right) const {
  Terms x;
  for (auto [entry, mask] : llvm::zip_equal(right, free))
    x.push_back(entry.project(mask));
  x = solveLower(x);
  for (size_t k = x.size(); k-- > 0;) {
    x[k] = x[k] * inversePivots[k];
    for (size_t i = x.size() - 1; i > k; --i)
      x[k] = x[k] - lower[i][k] * x[i];
  }
  return x;
}

Terms Elimination::getInverseDiagonal() const {
  Terms diagonal;
  for (auto [i, mask] : llvm::enumerate(free)) {
    Term sum = mask.with({});
    Terms unit(free.size(), sum);
    unit[i] = inversePivots[i].constant(1);
    for (auto [x, inverse] : llvm::zip_equal(solveLower(unit), inversePivots))
      sum = sum + x * inverse * x;
    diagonal.push_back(sum.project(mask));
  }
  return diagonal;
}
