//===- Integers.cpp - A kernel's integers as linear forms -----------------===//

#include "Integers.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/InferIntRangeInterface.h"

using namespace mlir;
using namespace mlir::avop;

/// Conjunctions of conjunctions could otherwise double without end.
static constexpr size_t maxFacts = 64;

static bool isScalarOrRow(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  return !isa<ShapedType>(type) ||
         (vector && vector.getRank() == 1 && !vector.isScalable());
}

static bool isCondition(Type type) {
  return isScalarOrRow(type) && getElementTypeOrSelf(type).isInteger(1);
}

unsigned avop::getTrackedBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (!isScalarOrRow(type) || !element.isSignlessIntOrIndex())
    return 0;
  unsigned bits = element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
  return bits >= 2 && bits <= 64 ? bits : 0;
}

Form Integers::get(Value value) const {
  auto found = forms.find(value);
  return found == forms.end() ? Form::ofUnknown() : found->second;
}

void Integers::copy(Value from, Value to) {
  if (getTrackedBits(to.getType()))
    set(to, get(from));
  else if (isCondition(to.getType()))
    conditions[to] = getCondition(from);
}

void Integers::forget(Value value) {
  if (unsigned bits = getTrackedBits(value.getType()))
    set(value, atoms.addFree(Bounds::ofBits(bits)));
}

void Integers::choose(Value value, const Condition &condition, Value a,
                      Value b) {
  if (unsigned bits = getTrackedBits(value.getType()))
    set(value, atoms.add({Definition::Choice, get(a), get(b), condition.ifTrue,
                          condition.ifFalse, Bounds::ofBits(bits)}));
}

Form Integers::getLane(Type type) {
  int64_t width = cast<VectorType>(type).getNumElements();
  auto [entry, added] = lanes.try_emplace(width);
  if (added)
    entry->second = atoms.addFree({0, width - 1});
  return entry->second;
}

bool Integers::isWithin(const Form &form, Bounds range) const {
  if (atoms.getRange(form).isWithin(range))
    return true;
  Prover prover(atoms, atoms.getRanges(), facts);
  prover.relate(form);
  return prover.bound(form).isWithin(range);
}

Form Integers::wrap(const Form &form, unsigned bits) {
  Bounds range = Bounds::ofBits(bits);
  if (!form.unknown && isWithin(form, range))
    return form;
  return atoms.add({.kind = Definition::Wrapped, .a = form, .range = range});
}

Form Integers::unwrap(Form form, int depth) {
  for (auto terms = form.terms; auto [atom, coefficient] : terms) {
    if (depth == 0 || atoms[atom].kind != Definition::Wrapped)
      continue;
    Form self = Form::ofAtom(atom), inner = unwrap(atoms[atom].a, depth - 1);
    if (!isWithin(inner, atoms[atom].range))
      continue;
    form = form + (inner - self) * coefficient;
    auto mentions = [&](const Form &x) { return x.getCoefficient(atom) != 0; };
    if (llvm::any_of(facts, mentions))
      facts.append({self - inner, inner - self});
  }
  return form;
}

Form Integers::divide(const Form &form, Wide divisor) {
  return divisor == 1 ? form : atoms.add({Definition::Quotient, form, divisor});
}

Form Integers::remainder(const Form &form, Wide divisor) {
  if (!form.unknown && atoms.getRange(form).isWithin({0, divisor - 1}))
    return form;
  return atoms.add({Definition::Remainder, form, divisor});
}

Form Integers::evaluate(AffineExpr expr, unsigned numDims,
                        ValueRange operands) {
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return constant.getValue();
  if (auto dim = dyn_cast<AffineDimExpr>(expr))
    return get(operands[dim.getPosition()]);
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return get(operands[numDims + symbol.getPosition()]);
  auto binary = cast<AffineBinaryOpExpr>(expr);
  Form a = evaluate(binary.getLHS(), numDims, operands);
  Form b = evaluate(binary.getRHS(), numDims, operands);
  AffineExprKind kind = expr.getKind();
  if (kind == AffineExprKind::Add)
    return wrap(a + b, 64);
  if (kind == AffineExprKind::Mul && (a.isConstant() || b.isConstant()))
    return wrap(b.isConstant() ? a * b.constant : b * a.constant, 64);
  if (!b.isConstant() || b.constant <= 0)
    return atoms.addFree(Bounds::ofBits(64));
  if (kind == AffineExprKind::Mod)
    return remainder(a, b.constant);
  if (kind == AffineExprKind::FloorDiv)
    return divide(a, b.constant);
  // The lowering negates `a`, which overflows for the least integer.
  return wrap(divide(wrap(a * -1, 64), b.constant) * -1, 64);
}

Form Integers::evaluate(Definition::Kind kind, AffineMap map,
                        ValueRange operands) {
  Form result = Form::ofUnknown();
  for (auto [i, expr] : llvm::enumerate(map.getResults())) {
    Form next = evaluate(expr, map.getNumDims(), operands);
    result = i == 0 ? next : atoms.add({kind, result, next});
  }
  return result;
}

/// Also gives the range of a table's entries.
Form Integers::computeConstant(Attribute value, Type type) {
  if (auto scalar = dyn_cast<IntegerAttr>(value))
    return scalar.getValue().getSExtValue();
  auto elements = dyn_cast<DenseIntElementsAttr>(value);
  if (!elements || elements.empty())
    return Form::ofUnknown();
  auto numbers = elements.getValues<APInt>();
  Wide first = numbers[0].getSExtValue();
  if (elements.isSplat())
    return first;
  Wide step = numbers[1].getSExtValue() - first;
  bool isRamp = isa<VectorType>(type);
  Bounds range = Bounds::none();
  for (auto [lane, element] : llvm::enumerate(numbers)) {
    Wide number = element.getSExtValue();
    isRamp &= number == first + step * Wide(lane);
    range = range.join({number, number});
  }
  return isRamp ? getLane(type) * step + first : atoms.addFree(range);
}

/// Division, remainder, shift or mask, if by a suitable constant.
Form Integers::computeDivision(Operation *op) {
  Form a = get(op->getOperand(0)), b = get(op->getOperand(1));
  if (isa<arith::AndIOp>(op) && a.isConstant())
    std::swap(a, b);
  if (!b.isConstant())
    return Form::ofUnknown();
  auto number = static_cast<int64_t>(b.constant);
  if (isa<arith::AndIOp>(op)) {
    if (number >= 0 && llvm::isPowerOf2_64(uint64_t(number) + 1))
      return remainder(a, b.constant + 1);
    if (number < 0 && llvm::isPowerOf2_64(-uint64_t(number)))
      return divide(a, -b.constant) * -b.constant;
    return Form::ofUnknown();
  }
  bool shifts = isa<arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp>(op);
  if (shifts
          ? number < 0 || number >= getTrackedBits(op->getResult(0).getType())
          : number <= 0)
    return Form::ofUnknown();
  Wide divisor = shifts ? Wide(1) << number : number;
  if (isa<arith::ShLIOp>(op))
    return a * divisor;
  if (!isa<arith::ShRSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(op) &&
      !isNatural(a))
    return Form::ofUnknown();
  if (isa<arith::RemSIOp, arith::RemUIOp>(op))
    return remainder(a, divisor);
  if (isa<arith::CeilDivSIOp, arith::CeilDivUIOp>(op))
    return divide(a + (divisor - 1), divisor);
  return divide(a, divisor);
}

Form Integers::computeMinUnsigned(const Form &a, const Form &b) {
  bool natural[] = {isNatural(a), isNatural(b)};
  if (natural[0] && natural[1])
    return atoms.add({Definition::Min, a, b});
  if (!natural[0] && !natural[1])
    return Form::ofUnknown();
  const Form &limit = natural[0] ? a : b, &other = natural[0] ? b : a;
  // `x - n` is huge until `x` reaches `n`.
  if (Form n = limit - other; n.isConstant() && n.constant > 0 &&
                              isWithin(limit, {0, 2 * n.constant - 1}))
    return remainder(limit, n.constant);
  return atoms.add({Definition::UnsignedMin, other, limit});
}

/// For what is not linear, MLIR's own rules give a range. Only those that the
/// tests cover are used: the rule for `ceildivsi` is wrong at the least
/// integer.
Form Integers::computeRange(Operation *op, unsigned bits) {
  Bounds range = Bounds::ofBits(bits);
  if (!isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::MulIOp,
           arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
           arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp, arith::MinUIOp,
           arith::MaxUIOp, arith::ExtUIOp, arith::IndexCastUIOp,
           vector::ExtractOp>(op))
    return atoms.addFree(range);
  SmallVector<ConstantIntRanges> operands;
  for (Value operand : op->getOperands()) {
    unsigned width = ConstantIntRanges::getStorageBitwidth(operand.getType());
    if (width == 0)
      return atoms.addFree(range);
    operands.push_back(ConstantIntRanges::maxRange(width));
    if (!getTrackedBits(operand.getType()))
      continue;
    Bounds known = Prover(atoms, atoms.getRanges(), facts)
                       .bound(get(operand))
                       .meet(Bounds::ofBits(width));
    if (!known.isEmpty())
      operands.back() = ConstantIntRanges::fromSigned(
          APInt(width, int64_t(known.low), /*isSigned=*/true),
          APInt(width, int64_t(known.high), /*isSigned=*/true));
  }
  cast<InferIntRangeInterface>(op).inferResultRanges(
      operands, [&](Value, const ConstantIntRanges &found) {
        if (found.smin().getBitWidth() == bits &&
            found.smin().sle(found.smax()))
          range = {found.smin().getSExtValue(), found.smax().getSExtValue()};
      });
  return atoms.addFree(range);
}

static Attribute getTableValues(Value memref) {
  auto use = memref.getDefiningOp<memref::GetGlobalOp>();
  if (!use)
    return nullptr;
  return SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
             use, use.getNameAttr())
      .getConstantInitValue();
}

/// The exact result, which may not fit the type; or else unknown.
Form Integers::compute(Operation *op, unsigned bits) {
  auto x = [&](unsigned i) { return get(op->getOperand(i)); };
  Type type = op->getResult(0).getType();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return computeConstant(constant.getValue(), type);
  if (isa<arith::AddIOp>(op))
    return x(0) + x(1);
  if (isa<arith::SubIOp>(op))
    return x(0) - x(1);
  if (isa<arith::MulIOp>(op) && (x(0).isConstant() || x(1).isConstant()))
    return x(1).isConstant() ? x(0) * x(1).constant : x(1) * x(0).constant;
  if (isa<arith::ExtSIOp, arith::TruncIOp, arith::IndexCastOp,
          vector::BroadcastOp>(op))
    return x(0);
  if (isa<arith::ExtUIOp, arith::IndexCastUIOp>(op)) {
    unsigned from = getTrackedBits(op->getOperand(0).getType());
    if (from == 0 || from >= bits || isNatural(x(0)))
      return x(0);
    // Wrapping does not change the low bits.
    Form low = x(0);
    if (low.terms.size() == 1 && low.constant == 0 && low.terms[0].second == 1)
      if (const Definition &inner = atoms[low.terms[0].first];
          inner.kind == Definition::Wrapped &&
          Bounds::ofBits(from).isWithin(inner.range))
        low = inner.a;
    return remainder(low, Wide(1) << from);
  }
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::RemSIOp,
          arith::RemUIOp, arith::ShLIOp, arith::ShRSIOp, arith::ShRUIOp,
          arith::AndIOp>(op))
    return computeDivision(op);
  if (isa<arith::MinSIOp>(op))
    return atoms.add({Definition::Min, x(0), x(1)});
  if (isa<arith::MinUIOp>(op))
    return computeMinUnsigned(x(0), x(1));
  if (isa<arith::MaxSIOp>(op) ||
      (isa<arith::MaxUIOp>(op) && isNatural(x(0)) && isNatural(x(1))))
    return atoms.add({Definition::Max, x(0), x(1)});
  if (isa<math::AbsIOp>(op))
    return atoms.add({Definition::Max, x(0), x(0) * -1});
  if (isa<math::CtPopOp, math::CountLeadingZerosOp, math::CountTrailingZerosOp>(
          op))
    return atoms.addFree({0, bits});
  if (isa<vector::StepOp>(op))
    return getLane(type);
  if (auto apply = dyn_cast<affine::AffineApplyOp>(op))
    return evaluate(Definition::Min, apply.getMap(), op->getOperands());
  if (auto min = dyn_cast<affine::AffineMinOp>(op))
    return evaluate(Definition::Min, min.getMap(), op->getOperands());
  if (auto max = dyn_cast<affine::AffineMaxOp>(op))
    return evaluate(Definition::Max, max.getMap(), op->getOperands());
  if (isa<memref::LoadOp, affine::AffineLoadOp, vector::LoadOp>(op))
    if (Attribute table = getTableValues(op->getOperand(0)))
      return computeConstant(table, getElementTypeOrSelf(type));
  return Form::ofUnknown();
}

Condition Integers::compare(Operation *op) {
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = cast<arith::CmpIOp>(op).getPredicate();
  Form a = get(op->getOperand(0)), b = get(op->getOperand(1));
  Condition condition;
  if (predicate == eq || predicate == ne) {
    condition.ifTrue = {a - b, b - a};
    for (const Form &gap : condition.ifTrue)
      if (isNatural(gap))
        condition.ifFalse.push_back(gap - 1);
  } else {
    // Each of the others is `a < b` or its negation, perhaps after a swap.
    if (llvm::is_contained({sgt, ugt, sle, ule}, predicate))
      std::swap(a, b);
    bool isSigned = llvm::is_contained({slt, sle, sgt, sge}, predicate);
    if (isSigned || isNatural(b))
      condition.ifTrue = {b - a - 1, isSigned ? 0 : a};
    if (isSigned || isNatural(a))
      condition.ifFalse = {a - b, isSigned ? 0 : b};
  }
  if (llvm::is_contained({ne, sge, uge, sle, ule}, predicate))
    std::swap(condition.ifTrue, condition.ifFalse);
  return condition;
}

static Facts both(Facts a, const Facts &b) {
  if (a.size() + b.size() <= maxFacts)
    a.append(b);
  return a;
}

Condition Integers::computeCondition(Operation *op) {
  auto x = [&](unsigned i) { return getCondition(op->getOperand(i)); };
  Value result = op->getResult(0);
  if (isa<arith::CmpIOp>(op))
    return compare(op);
  if (isa<vector::BroadcastOp>(op))
    return x(0);
  if (matchPattern(result, m_Zero()))
    return {{-1}, {}};
  if (matchPattern(result, m_One()))
    return {{}, {-1}};
  if (isa<arith::AndIOp>(op))
    return {both(x(0).ifTrue, x(1).ifTrue), {}};
  if (isa<arith::OrIOp>(op))
    return {{}, both(x(0).ifFalse, x(1).ifFalse)};
  if (isa<arith::XOrIOp>(op))
    for (unsigned i : {0, 1})
      if (matchPattern(op->getOperand(i), m_One()))
        return {x(1 - i).ifFalse, x(1 - i).ifTrue};
  if (isa<arith::SelectOp>(op) && matchPattern(op->getOperand(2), m_Zero()))
    return {both(x(0).ifTrue, x(1).ifTrue), {}};
  if (!isa<VectorType>(result.getType()))
    return {};

  Form lane = getLane(result.getType());
  if (isa<vector::CreateMaskOp>(op))
    return {{get(op->getOperand(0)) - lane - 1},
            {lane - get(op->getOperand(0))}};
  if (auto mask = dyn_cast<vector::ConstantMaskOp>(op))
    return {{mask.getMaskDimSizes()[0] - lane - 1},
            {lane - mask.getMaskDimSizes()[0]}};
  DenseIntElementsAttr flags;
  if (!matchPattern(result, m_Constant(&flags)))
    return {};
  Bounds set = Bounds::none();
  for (auto [i, flag] : llvm::enumerate(flags.getValues<bool>()))
    if (flag)
      set = set.join({Wide(i), Wide(i)});
  return {{lane - set.low, set.high - lane}, {}};
}

void Integers::visit(Operation *op) {
  if (op->getNumResults() != 1) {
    for (Value result : op->getResults())
      forget(result);
    return;
  }
  Value result = op->getResult(0);
  if (isCondition(result.getType())) {
    Condition condition = computeCondition(op);
    conditions[result] = std::move(condition);
    return;
  }
  unsigned bits = getTrackedBits(result.getType());
  if (bits == 0)
    return;
  if (auto select = dyn_cast<arith::SelectOp>(op))
    return choose(result, getCondition(select.getCondition()),
                  select.getTrueValue(), select.getFalseValue());
  Form form = compute(op, bits);
  set(result, form.unknown ? computeRange(op, bits) : wrap(form, bits));
}
