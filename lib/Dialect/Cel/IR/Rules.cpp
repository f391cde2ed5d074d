//===- Rules.cpp - Canonicalization by the PDLL rules ---------------------===//

#include "cel/Dialect/Cel/IR/Rules.h"

#include "cel/Dialect/Cel/IR/Cel.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Rewrite/FrozenRewritePatternSet.h"
#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/ADT/StringSwitch.h"

using namespace mlir;
using namespace mlir::cel;

#include "cel/Dialect/Cel/IR/Rules.h.inc"

static bool isRegular(Value field) {
  auto constant = matchConstant(field);
  return constant && *constant != 0.0 && std::isfinite(std::abs(*constant));
}

static bool isSafeProduct(Value a, Value b) {
  if (!isRegular(a) || !isRegular(b))
    return false;
  double size = std::abs(*matchConstant(a) * *matchConstant(b));
  return size > 1e-30 && size < 1e30;
}

static bool haveSameAttributes(Operation *a, Operation *b) {
  return a->getOperand(0).getType() == b->getOperand(0).getType() &&
         a->getAttrDictionary() == b->getAttrDictionary();
}

static bool areSameIsometry(Operation *a, Operation *b) {
  if (a->getName() != b->getName())
    return false;
  bool readsEachOnce = false;
  if (isView(a)) {
    AxisRule rule = getAxisRule(a);
    readsEachOnce = !rule.getSkippedAxes(0) && !rule.repeats(0);
  }
  return (readsEachOnce || isa<FtOp, IftOp, NegOp, ConjOp>(a)) &&
         haveSameAttributes(a, b);
}

template <typename... Entities>
static void define(PDLPatternModule &rules, StringRef name,
                   bool (*holds)(Entities...)) {
  rules.registerConstraintFunction(
      name, [holds](PatternRewriter &, Entities... entities) {
        return success(holds(entities...));
      });
}

FieldTest cel::getFieldTest(StringRef name) {
  return llvm::StringSwitch<FieldTest>(name)
      .Case(
          "Zero", +[](Value x) { return matchConstant(x) == 0.0; })
      .Case(
          "One", +[](Value x) { return matchConstant(x) == 1.0; })
      .Case(
          "MinusOne", +[](Value x) { return matchConstant(x) == -1.0; })
      .Case("Regular", isRegular)
      .Case(
          "RealField", +[](Value x) { return !isComplex(x) && !isDiscrete(x); })
      .Case("ComplexField", isComplex)
      .Case(
          "Numeric", +[](Value x) { return !isDiscrete(x); })
      .Case(
          "Scalar", +[](Value x) { return getFieldType(x).getRank() == 0; })
      .Default(nullptr);
}

static void registerRuleFunctions(PDLPatternModule &rules) {
  for (StringRef name : {"Zero", "One", "MinusOne", "Regular", "RealField",
                         "ComplexField", "Numeric", "Scalar"})
    define(rules, name, getFieldTest(name));
  define(
      rules, "Embeds", +[](Value result, Value x) {
        return isComplex(result) &&
               getRealType(result.getType()) == x.getType();
      });
  define(
      rules, "SameType",
      +[](Value a, Value b) { return a.getType() == b.getType(); });
  define(rules, "SafeProduct", isSafeProduct);
  define(rules, "SameAttributes", haveSameAttributes);
  define(rules, "SameIsometry", areSameIsometry);
  rules.registerRewriteFunction(
      "ZerosLike", [](PatternRewriter &rewriter, Value x) {
        return createConstant(rewriter, x.getLoc(), x.getType(), 0);
      });
}

namespace {

/// Gives new ops the location of the op that they replace. PDL would fuse the
/// locations of all that it matched, which grows without bound along a chain.
class KeepLocation : public RewriterBase::ForwardingListener {
public:
  KeepLocation(RewriterBase &rewriter, Location loc)
      : ForwardingListener(rewriter.getListener()), rewriter(rewriter),
        previous(rewriter.getListener()), loc(loc) {
    rewriter.setListener(this);
  }
  ~KeepLocation() override { rewriter.setListener(previous); }

  void notifyOperationInserted(Operation *op,
                               OpBuilder::InsertPoint from) override {
    op->setLoc(loc);
    ForwardingListener::notifyOperationInserted(op, from);
  }

private:
  RewriterBase &rewriter;
  OpBuilder::Listener *previous;
  Location loc;
};

/// Stands for all the rules, so that each canonicalizer in a pipeline does not
/// compile the PDL again.
class ApplyRules : public OpTraitRewritePattern<WithinLimits> {
public:
  ApplyRules(MLIRContext *context, const FrozenRewritePatternSet &rules)
      : OpTraitRewritePattern(context), rules(rules) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (isa<ConstantOp, StencilZipOp, YieldOp>(op))
      return failure();
    if (Value simpler = simplify(rewriter, op)) {
      rewriter.replaceOp(op, simpler);
      return success();
    }
    KeepLocation keepLocation(rewriter, op->getLoc());
    PatternApplicator applicator(rules);
    applicator.applyDefaultCostModel();
    return applicator.matchAndRewrite(op, rewriter);
  }

private:
  FrozenRewritePatternSet rules;
};

} // namespace

void CelDialect::getCanonicalizationPatterns(RewritePatternSet &results) const {
  if (!rules) {
    RewritePatternSet patterns(getContext());
    populateGeneratedPDLLPatterns(patterns);
    registerRuleFunctions(patterns.getPDLPatterns());
    rules = std::make_shared<FrozenRewritePatternSet>(std::move(patterns));
  }
  results.add<ApplyRules>(getContext(), *rules);
}
