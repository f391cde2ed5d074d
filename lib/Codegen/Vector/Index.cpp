//===- Index.cpp - Linear index arithmetic with known ranges --------------===//

#include "cel/Codegen/Vector/Index.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"

#include <numeric>

using namespace mlir;
using namespace mlir::plan;

Index Index::ofAtom(unsigned atom) {
  Index index;
  index.terms.emplace_back(atom, 1);
  return index;
}

int64_t Index::getCoefficient(unsigned atom) const {
  for (auto [other, coefficient] : terms)
    if (other == atom)
      return coefficient;
  return 0;
}

Index Index::atFirstLane() const { return *this - lane() * getLaneStep(); }

void Index::appendTo(KernelBuilder::Key &key) const {
  key.append({offset, std::ssize(terms)});
  for (auto [atom, coefficient] : terms)
    key.append({atom, coefficient});
}

Index plan::operator+(const Index &a, const Index &b) {
  Index sum = a;
  sum.offset += b.offset;
  for (auto [atom, coefficient] : b.terms) {
    auto *at = llvm::partition_point(
        sum.terms, [&](auto term) { return term.first < atom; });
    if (at == sum.terms.end() || at->first != atom)
      sum.terms.insert(at, {atom, coefficient});
    else if ((at->second += coefficient) == 0)
      sum.terms.erase(at);
  }
  return sum;
}

Index plan::operator*(Index a, int64_t factor) {
  if (factor == 0)
    return 0;
  a.offset *= factor;
  for (auto &term : a.terms)
    term.second *= factor;
  return a;
}

static KernelBuilder::Key makeKey(KernelBuilder::Tag tag, const Index &index,
                                  ArrayRef<int64_t> more = {}) {
  KernelBuilder::Key key{tag};
  index.appendTo(key);
  llvm::append_range(key, more);
  return key;
}

IndexBuilder::IndexBuilder(KernelBuilder &b, int64_t width)
    : b(b), atoms{{Value(), 0, width - 1, false}} {}

Index IndexBuilder::wrap(Value value, int64_t low, int64_t high,
                         bool isAffine) {
  auto [entry, added] = numbers.try_emplace(value, atoms.size());
  if (added)
    atoms.push_back({value, low, high, isAffine});
  return Index::ofAtom(entry->second);
}

void IndexBuilder::loop(Span span, Chunk chunk,
                        function_ref<void(Index)> body) {
  if (span.size() <= 0)
    return;
  if (span.size() == 1 && !chunk.begin)
    return body(span.begin);
  auto loop = affine::AffineForOp::create(b, span.begin, span.end);
  if (chunk.begin) {
    auto orAt = [&](int64_t limit) {
      return AffineMap::get(
          1, 0, {b.getAffineDimExpr(0), b.getAffineConstantExpr(limit)},
          b.getContext());
    };
    loop.setLowerBound(chunk.begin, orAt(span.begin));
    loop.setUpperBound(chunk.end, orAt(span.end));
  }
  b.inScope(loop.getBody(), [&] {
    body(wrap(loop.getInductionVar(), span.begin, span.end - 1, true));
  });
}

std::pair<int64_t, int64_t> IndexBuilder::getRange(const Index &index) const {
  int64_t low = index.offset, high = index.offset;
  for (auto [atom, coefficient] : index.terms) {
    low += coefficient * (coefficient > 0 ? atoms[atom].low : atoms[atom].high);
    high +=
        coefficient * (coefficient > 0 ? atoms[atom].high : atoms[atom].low);
  }
  for (const Index &negative : negatives)
    if (negative.terms == index.terms)
      high = std::min(high, index.offset - negative.offset - 1);
  return {low, high};
}

void IndexBuilder::assumeBelow(const Index &index, int64_t extent,
                               function_ref<void()> body) {
  negatives.push_back(index - extent);
  body();
  negatives.pop_back();
}

bool IndexBuilder::isWithin(const Index &index, int64_t extent) const {
  auto [low, high] = getRange(index);
  return low >= 0 && high < extent;
}

bool IndexBuilder::isOutside(const Index &index, int64_t extent) const {
  auto [low, high] = getRange(index);
  return high < 0 || low >= extent;
}

bool IndexBuilder::isLinear(const Index &index) const {
  return llvm::none_of(index.terms, [&](auto term) {
    return term.first != 0 &&
           isa<VectorType>(atoms[term.first].value.getType());
  });
}

bool IndexBuilder::isVarying(const Index &index) const {
  return index.getLaneStep() != 0 || !isLinear(index);
}

Index IndexBuilder::derive(
    KernelBuilder::Tag tag, const Index &index, int64_t operand, int64_t low,
    int64_t high,
    function_ref<Value(Value, function_ref<Value(int64_t)>)> build) {
  Lanes result = b.remember(makeKey(tag, index, operand), [&]() -> Lanes {
    if (!isVarying(index))
      return {build(toScalar(index), [&](int64_t n) { return b.index(n); })};
    // x86 has no cheap way to divide 64-bit lanes.
    Value lanes = llvm::isInt<31>(operand) ? toVector(index)
                                           : toVector(index, b.getI64Type());
    return {build(lanes, [&](int64_t n) {
      return toVector(n, getElementTypeOrSelf(lanes));
    })};
  });
  Index derived = wrap(result.re, low, high);
  atoms[derived.terms.front().first].origin = {tag, index, operand};
  return derived;
}

/// Writes `index` as `unit * coarse + fine` with `0 <= fine < unit`.
static std::optional<std::pair<Index, Index>>
splitAt(const IndexBuilder &indices, const Index &index, int64_t unit) {
  Index coarse, fine = index.offset;
  for (auto [atom, coefficient] : index.terms)
    if (coefficient % unit == 0)
      coarse = coarse + Index::ofAtom(atom) * (coefficient / unit);
    else
      fine = fine + Index::ofAtom(atom) * coefficient;
  int64_t carry = llvm::divideFloorSigned(indices.getRange(fine).first, unit);
  fine.offset -= carry * unit;
  if (!indices.isWithin(fine, unit))
    return std::nullopt;
  return std::pair(coarse + carry, fine);
}

/// Returns quotient and remainder, of which only the `wanted` one is complete.
std::pair<Index, Index> IndexBuilder::divide(const Index &index,
                                             int64_t divisor,
                                             KernelBuilder::Tag wanted) {
  if (auto exact = splitAt(*this, index, divisor))
    return *exact;
  // Low digits that cannot carry pass through, and so lanes stay contiguous.
  for (auto [atom, coefficient] : index.terms) {
    int64_t unit = std::gcd(coefficient, divisor);
    if (auto split = splitAt(*this, index, unit); split && unit > 1) {
      auto [quotient, remainder] = divide(split->first, divisor / unit, wanted);
      return {quotient, remainder * unit + split->second};
    }
  }

  // Without its whole multiples, a vector's division is often of constants.
  Index multiples;
  for (auto [atom, coefficient] : index.terms)
    if (coefficient % divisor == 0)
      multiples = multiples + Index::ofAtom(atom) * (coefficient / divisor);
  if (isVarying(index) && !multiples.terms.empty()) {
    auto [quotient, remainder] =
        divide(index - multiples * divisor, divisor, wanted);
    return {quotient + multiples, remainder};
  }

  int64_t carry = llvm::divideFloorSigned(getRange(index).first, divisor);
  Index positive = index - carry * divisor;
  int64_t high = getRange(positive).second;
  if (wanted == KernelBuilder::Divide)
    return {derive(wanted, positive, divisor, 0, high / divisor,
                   [&](Value x, auto constant) -> Value {
                     return arith::DivUIOp::create(b, x, constant(divisor));
                   }) +
                carry,
            0};
  return {0, derive(wanted, positive, divisor, 0, divisor - 1,
                    [&](Value x, auto constant) -> Value {
                      if (high >= 2 * divisor)
                        return arith::RemUIOp::create(b, x, constant(divisor));
                      return arith::MinUIOp::create(
                          b, x, arith::SubIOp::create(b, x, constant(divisor)));
                    })};
}

Index IndexBuilder::floorDiv(const Index &index, int64_t divisor) {
  return divide(index, divisor, KernelBuilder::Divide).first;
}

Index IndexBuilder::mod(const Index &index, int64_t divisor) {
  return divide(index, divisor, KernelBuilder::Modulo).second;
}

Index IndexBuilder::rejoin(Index index) const {
  auto is = [&](unsigned atom, KernelBuilder::Tag tag) {
    return atoms[atom].origin && atoms[atom].origin->tag == tag;
  };
  for (auto [low, unit] : index.terms)
    for (auto [high, step] : index.terms) {
      if (!is(low, KernelBuilder::Modulo) || !is(high, KernelBuilder::Divide))
        continue;
      const Division &a = *atoms[low].origin, &b = *atoms[high].origin;
      if (a.divisor == b.divisor && step == unit * a.divisor &&
          a.dividend.offset == b.dividend.offset &&
          a.dividend.terms == b.dividend.terms)
        return rejoin(index - Index::ofAtom(low) * unit -
                      Index::ofAtom(high) * step + a.dividend * unit);
    }
  return index;
}

Index IndexBuilder::unwrap(const Index &index, int64_t period) const {
  Index whole = index.offset;
  for (auto [atom, coefficient] : index.terms) {
    const std::optional<Division> &origin = atoms[atom].origin;
    bool wraps = origin && origin->tag == KernelBuilder::Modulo &&
                 origin->divisor == period;
    whole = whole +
            (wraps ? unwrap(origin->dividend, period) : Index::ofAtom(atom)) *
                coefficient;
  }
  return whole;
}

Index IndexBuilder::clamp(const Index &index, int64_t extent) {
  if (isWithin(index, extent))
    return index;
  // A negative index is a large unsigned one.
  return derive(KernelBuilder::Clamp, index, extent, 0, extent - 1,
                [&](Value x, auto constant) -> Value {
                  return arith::MinUIOp::create(b, x, constant(extent - 1));
                });
}

Value IndexBuilder::toScalar(const Index &index) {
  if (index.terms.empty())
    return b.index(index.offset);
  // Neighbouring accesses share a base, so their offsets fold into addresses.
  if (index.offset != 0)
    return b
        .remember(makeKey(KernelBuilder::Offset, index),
                  [&]() -> Lanes {
                    return {
                        arith::AddIOp::create(b, toScalar(index - index.offset),
                                              b.index(index.offset))};
                  })
        .re;
  auto build = [&]() -> Lanes {
    AffineExpr expr = b.getAffineConstantExpr(0);
    SmallVector<Value> counters;
    for (auto [atom, coefficient] : index.terms)
      if (atoms[atom].isAffine) {
        expr = expr + b.getAffineDimExpr(counters.size()) * coefficient;
        counters.push_back(atoms[atom].value);
      }
    Value sum = affine::AffineApplyOp::create(
        b, AffineMap::get(counters.size(), 0, expr), counters);
    for (auto [atom, coefficient] : index.terms)
      if (!atoms[atom].isAffine)
        sum = arith::AddIOp::create(
            b, sum,
            arith::MulIOp::create(b, atoms[atom].value, b.index(coefficient)));
    return {sum};
  };
  return b.remember(makeKey(KernelBuilder::Sum, index), build).re;
}

Value IndexBuilder::toAffine(const Index &index) {
  return affine::AffineApplyOp::create(
      b, AffineMap::get(1, 0, b.getAffineDimExpr(0) + index.offset),
      toScalar(index - index.offset));
}

Value IndexBuilder::toVector(const Index &index, Type element) {
  VectorType type = b.vectorOf(element);
  auto ramp = [&](int64_t start, int64_t step) {
    return b.constant(DenseElementsAttr::get(
        type, llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
          return APInt(64, start + step * lane, true)
              .trunc(element.getIntOrFloatBitWidth());
        })));
  };
  Value sum = ramp(index.offset, index.getLaneStep());
  Index uniform;
  for (auto [atom, coefficient] : index.atFirstLane().terms) {
    Value value = atoms[atom].value;
    if (!isa<VectorType>(value.getType())) {
      uniform = uniform + Index::ofAtom(atom) * coefficient;
      continue;
    }
    if (value.getType() != type)
      value = element.isInteger(64)
                  ? Value(arith::ExtSIOp::create(b, type, value))
                  : arith::TruncIOp::create(b, type, value);
    sum = arith::AddIOp::create(
        b, sum, arith::MulIOp::create(b, value, ramp(coefficient, 0)));
  }
  if (uniform.terms.empty())
    return sum;
  Value base = arith::IndexCastOp::create(b, element, toScalar(uniform));
  return arith::AddIOp::create(b, b.broadcast(base), sum);
}

Value IndexBuilder::toVector(const Index &index) {
  auto [low, high] = getRange(index);
  bool narrow = llvm::isInt<31>(low) && llvm::isInt<31>(high);
  return toVector(index, b.getIntegerType(narrow ? 32 : 64));
}

Value IndexBuilder::testWithin(const Index &index, int64_t extent) {
  if (isWithin(index, extent))
    return nullptr;
  markEdges(index, extent);
  auto build = [&]() -> Lanes {
    int64_t limit = std::clamp<int64_t>(getRange(index).second + 1, 0, extent);
    if (!isVarying(index))
      return {b.broadcast(arith::CmpIOp::create(
          b, arith::CmpIPredicate::ult, toScalar(index), b.index(limit)))};
    Value lanes = toVector(index);
    return {
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, lanes,
                              toVector(limit, getElementTypeOrSelf(lanes)))};
  };
  return b
      .remember(makeKey(KernelBuilder::Bounds, index, {extent, b.width}), build)
      .re;
}
