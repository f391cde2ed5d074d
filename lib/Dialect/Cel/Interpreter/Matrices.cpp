//===- Matrices.cpp - The values of the ops on matrices -------------------===//

#include "Matrices.h"

#include "cel/Dialect/Cel/IR/Cel.h"

using namespace mlir;
using namespace mlir::cel;

using Number = std::complex<double>;
using Column = std::vector<Number>;
using Matrix = std::vector<Column>;

static Matrix makeIdentity(size_t n) {
  Matrix identity(n, Column(n));
  for (size_t i = 0; i < n; ++i)
    identity[i][i] = 1;
  return identity;
}

static Number dot(const Column &a, const Column &b) {
  Number sum = 0;
  for (auto [x, y] : llvm::zip(a, b))
    sum += std::conj(x) * y;
  return sum;
}

static double getLength(const Column &a) { return std::sqrt(dot(a, a).real()); }

/// By operations on columns, which take `a` to the identity.
static Matrix invert(Matrix a) {
  Matrix inverse = makeIdentity(a.size());
  for (size_t k = 0; k < a.size(); ++k) {
    size_t best = k;
    for (size_t j = k; j < a.size(); ++j)
      best = std::abs(a[j][k]) > std::abs(a[best][k]) ? j : best;
    std::swap(a[k], a[best]);
    std::swap(inverse[k], inverse[best]);
    auto factors =
        llvm::map_to_vector(a, [&](const Column &c) { return c[k]; });
    for (Matrix *side : {&a, &inverse})
      for (size_t i = 0; i < a.size(); ++i) {
        Number unit = (*side)[k][i] / factors[k];
        for (auto [j, column] : llvm::enumerate(*side))
          column[i] = j == k ? unit : column[i] - factors[j] * unit;
      }
  }
  return inverse;
}

/// Rotates the columns of `a` until they are orthogonal, with falling lengths,
/// and returns the product of the rotations (Hestenes' method).
static Matrix orthogonalize(Matrix &a) {
  constexpr int maxSweeps = 100;
  Matrix v = makeIdentity(a.size());
  bool rotated = true;
  for (int sweep = 0; sweep < maxSweeps && std::exchange(rotated, false);
       ++sweep)
    for (size_t p = 0; p < a.size(); ++p)
      for (size_t q = p + 1; q < a.size(); ++q) {
        double x = getLength(a[p]), y = getLength(a[q]);
        Number coupling = dot(a[p], a[q]);
        if (x >= y && std::abs(coupling) <= 1e-15 * x * y)
          continue;
        rotated = true;
        // This angle gives column p the greater length.
        double angle =
            std::atan2(2 * std::abs(coupling), (x - y) * (x + y)) / 2;
        Number sine = std::sin(angle) *
                      (coupling == 0.0 ? 1 : coupling / std::abs(coupling));
        for (Matrix *side : {&a, &v})
          for (auto [s, t] : llvm::zip((*side)[p], (*side)[q]))
            std::tie(s, t) =
                std::pair(std::cos(angle) * s + std::conj(sine) * t,
                          std::cos(angle) * t - sine * s);
      }
  return v;
}

/// The singular vectors of `shift - a`, which is positive.
static Matrix findEigenvectors(Matrix a) {
  double shift = 0;
  for (const Column &column : a)
    shift = std::hypot(shift, getLength(column));
  for (auto [j, column] : llvm::enumerate(a))
    column[j] -= 2 * shift;
  return orthogonalize(a);
}

static Matrix shrink(Matrix a, double threshold) {
  Matrix v = orthogonalize(a), result(a.size(), Column(a.front().size()));
  for (auto [left, right] : llvm::zip(a, v)) {
    double value = getLength(left);
    double factor = value <= threshold ? 0 : 1 - threshold / value;
    for (auto [column, weight] : llvm::zip(result, right))
      for (auto [sum, element] : llvm::zip(column, left))
        sum += factor * element * std::conj(weight);
  }
  return result;
}

/// A result with one value for each column has one row.
static Matrix evaluate(Operation *op, Matrix a, double threshold) {
  if (isa<InverseOp>(op))
    return invert(a);
  if (isa<ShrinkOp>(op))
    return shrink(a, threshold);
  if (isa<SingularValuesOp>(op)) {
    orthogonalize(a);
    for (Column &column : a)
      column = {getLength(column)};
    return a;
  }
  Matrix v = findEigenvectors(a);
  if (isa<EigenvaluesOp>(op))
    for (Column &vector : v) {
      Number value = 0;
      for (auto [column, weight] : llvm::zip(a, vector))
        value += dot(vector, column) * weight;
      vector = {value.real()};
    }
  return v;
}

void cel::evaluateMatrices(Operation *op, const Field &input, const Field &last,
                           Field &result) {
  size_t rows = input.shape.end()[-2], columns = input.shape.back();
  auto next = result.values.begin();
  for (size_t item : llvm::seq(input.values.size() / (rows * columns))) {
    Matrix a(columns, Column(rows));
    for (size_t i : llvm::seq(rows * columns))
      a[i % columns][i / columns] = input.values[item * rows * columns + i];
    Matrix y = evaluate(op, a, last.values[item].real());
    for (size_t i : llvm::seq(y.front().size() * columns))
      *next++ = isComplex(op->getResult(0))
                    ? y[i % columns][i / columns]
                    : y[i % columns][i / columns].real();
  }
}
