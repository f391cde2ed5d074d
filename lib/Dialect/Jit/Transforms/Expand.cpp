//===- Expand.cpp - Checks as plain arithmetic ----------------------------===//

#include "Detail.h"

namespace mlir::jit {
#define GEN_PASS_DEF_EXPANDPASS
#include "cel/Dialect/Jit/Transforms/JitPasses.h.inc"
} // namespace mlir::jit

using namespace mlir;
using namespace mlir::jit;
using Test = arith::CmpIPredicate;

static Value castElements(ImplicitLocOpBuilder &b, Value x, Type element) {
  auto vector = dyn_cast<VectorType>(x.getType());
  Type type = vector ? vector.clone(element) : element;
  if (isa<FloatType>(element))
    return arith::SIToFPOp::create(b, type, castElements(b, x, b.getI64Type()));
  return arith::IndexCastOp::create(b, type, x);
}

std::pair<Value, Value> jit::buildArithmetic(ImplicitLocOpBuilder &b,
                                             Arithmetic kind, Value x,
                                             Value y) {
  auto differ = [&](Value p, Value q) -> Value {
    return arith::XOrIOp::create(b, p, q);
  };
  if (kind != Arithmetic::mul) {
    bool adds = kind == Arithmetic::add;
    Value result = adds ? Value(arith::AddIOp::create(b, x, y))
                        : arith::SubIOp::create(b, x, y);
    Value fromX = differ(x, result);
    Value signs = arith::AndIOp::create(b, fromX, differ(y, adds ? result : x));
    return {result, buildTest(b, Test::slt, signs, 0)};
  }
  Value product = arith::MulIOp::create(b, x, y);
  if (isa<VectorType>(x.getType())) {
    // x86 has no vector multiply-high for 64 bits, so compare with the product
    // in f64. A wrap changes it by 2^64 or more, and rounding by far less.
    constexpr double wrapThreshold = 0x1p62;
    Value estimate =
        arith::MulFOp::create(b, castElements(b, x, b.getF64Type()),
                              castElements(b, y, b.getF64Type()));
    Value error = math::AbsFOp::create(
        b, arith::SubFOp::create(b, estimate,
                                 castElements(b, product, b.getF64Type())));
    Value limit = arith::ConstantOp::create(
        b, DenseElementsAttr::get(cast<VectorType>(error.getType()),
                                  wrapThreshold));
    return {product,
            arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, error, limit)};
  }
  auto halves =
      arith::MulSIExtendedOp::create(b, castElements(b, x, b.getI64Type()),
                                     castElements(b, y, b.getI64Type()));
  Value sign = arith::ShRSIOp::create(b, halves.getLow(),
                                      makeInteger(b, b.getI64Type(), 63));
  return {product, arith::CmpIOp::create(b, Test::ne, halves.getHigh(), sign)};
}

std::pair<Value, Value> jit::buildIndex(ImplicitLocOpBuilder &b, Value value,
                                        Value size, bool nonnegative) {
  if (!nonnegative) {
    Value fromEnd = arith::AddIOp::create(b, value, size);
    value = arith::SelectOp::create(b, buildTest(b, Test::slt, value, 0),
                                    fromEnd, value);
  }
  return {value, arith::CmpIOp::create(b, Test::uge, value, size)};
}

static Value expand(ImplicitLocOpBuilder &b, ModOp op) {
  Value x = op.getLhs(), y = op.getRhs();
  if (APInt divisor; matchPattern(y, m_ConstantInt(&divisor)) &&
                     divisor.isStrictlyPositive() && divisor.isPowerOf2())
    return arith::AndIOp::create(
        b, x, makeInteger(b, x.getType(), divisor.getSExtValue() - 1));
  Value rest = arith::RemSIOp::create(b, x, y);
  Value nonzero = buildTest(b, Test::ne, rest, 0);
  Value wrongSign = arith::AndIOp::create(
      b, nonzero,
      buildTest(b, Test::slt, arith::XOrIOp::create(b, rest, y), 0));
  return arith::SelectOp::create(b, wrongSign,
                                 arith::AddIOp::create(b, rest, y), rest);
}

static void expand(Operation *op) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  Value result, failure;
  SmallVector<Value> details;
  if (auto mod = dyn_cast<ModOp>(op)) {
    result = expand(b, mod);
  } else if (auto exact = dyn_cast<ExactOp>(op)) {
    std::tie(result, failure) =
        buildArithmetic(b, exact.getKind(), exact.getLhs(), exact.getRhs());
  } else if (auto index = dyn_cast<IndexOp>(op)) {
    std::tie(result, failure) = buildIndex(b, index.getValue(), index.getSize(),
                                           index.getNonnegative());
    details = {index.getValue(), index.getSize()};
  } else if (auto check = dyn_cast<CheckOp>(op)) {
    result = check.getValue();
    failure = buildTest(b, Test::eq, check.getCondition(), 0);
    if (result.getType().isIndex())
      details = {result};
  }
  if (failure) {
    b.setInsertionPointToStart(scf::IfOp::create(b, failure).thenBlock());
    FailOp::create(b, details, op->getAttrOfType<IntegerAttr>("site"));
  }
  if (result) {
    op->getResult(0).replaceAllUsesWith(result);
    op->erase();
  }
}

/// Lists the sites that can still fail. From these the caller decides whether
/// to back up its arrays, so that it can run the call again in the interpreter.
static void listSites(ModuleOp module) {
  SetVector<int64_t> sites;
  module.walk([&](FailOp op) { sites.insert(op.getSiteAttr().getInt()); });
  auto before = module->getAttrOfType<StringAttr>(avop::explanationAttrName);
  std::string text = (before ? before.str() : "") + "sites:";
  for (int64_t site : sites)
    text += " " + std::to_string(site);
  module->setAttr(avop::explanationAttrName,
                  StringAttr::get(module.getContext(), text + "\n"));
}

namespace {
struct Expand : jit::impl::ExpandPassBase<Expand> {
  void runOnOperation() override {
    getOperation().walk([](Operation *op) { expand(op); });
    listSites(getOperation());
  }
};
} // namespace
