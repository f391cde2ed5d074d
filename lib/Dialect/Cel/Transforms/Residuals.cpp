//===- Residuals.cpp - Simplifies the residual of a squared norm ----------===//
//
// Both passes look at dot(r, r), where the residual r comes from one field that
// depends on the variables, through a chain of fixed masks, weights and
// offsets.
//
// --cel-split-projections writes |P a - b|^2 as |P (a - b)|^2 + |(1 - P) b|^2,
// whose second term is constant. --cel-hoist-transforms uses Parseval's
// theorem: |F a - b|^2 = |a - F' b|^2, which moves the transform onto the fixed
// data.
//
//===----------------------------------------------------------------------===//

#include "Residuals.h"

#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SPLITPROJECTIONSPASS
#define GEN_PASS_DEF_HOISTTRANSFORMSPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Keeps the run time linear when many norms share one long chain.
static constexpr size_t maxChain = 32;

Chain cel::findChain(Value residual, const DenseSet<Value> &varying) {
  Chain chain;
  while (chain.size() < maxChain) {
    Operation *op = residual.getDefiningOp();
    if (!isa_and_present<ProjectOp, MulOp, DivOp, AddOp, SubOp, NegOp>(op))
      break;
    bool first = varying.contains(op->getOperands().front());
    bool last = varying.contains(op->getOperands().back());
    if (!isa<NegOp>(op) && first == last)
      break;
    if ((isa<ProjectOp>(op) && first) || (isa<DivOp>(op) && last))
      break;
    chain.push_back(&op->getOpOperand(first ? 0 : op->getNumOperands() - 1));
    residual = chain.back()->get();
  }
  return chain;
}

static bool isProjection(OpOperand *link) {
  return isa<ProjectOp>(link->getOwner());
}
void cel::forEachNorm(ModuleOp module,
                      function_ref<void(DotOp, DenseSet<Value> &)> visit) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (!function.getBody().hasOneBlock())
      continue;
    Block &body = function.front();
    DenseSet<Value> varying = findDependents(body, getVariables(function));
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
      if (dot.getLhs() == dot.getRhs() && varying.contains(dot))
        visit(dot, varying);
  }
}

Value cel::replay(OpBuilder &builder, OpOperand *link, Value input) {
  Operation *clone = builder.clone(*link->getOwner());
  clone->setOperand(link->getOperandNumber(), input);
  return clone->getResult(0);
}

/// Splits the norm over two sets of elements. Where all masks are true, the
/// projections are the identity. Elsewhere one of them gives 0, so the residual
/// is the chain applied to 0, and does not depend on the variables.
static void splitProjections(DotOp dot, DenseSet<Value> &varying) {
  Chain chain = findChain(dot.getLhs(), varying);
  while (!chain.empty() && !isProjection(chain.back()))
    chain.pop_back();
  if (llvm::all_of(chain, isProjection))
    return;

  OpBuilder builder(dot);
  Term inside(builder, dot.getLoc(), chain.back()->get());
  Term outside = inside.constant(0), all = inside.with({});
  for (OpOperand *link : llvm::reverse(chain)) {
    outside = outside.with(replay(builder, link, outside));
    if (!isProjection(link))
      inside = inside.with(replay(builder, link, inside));
  }
  for (OpOperand *link :
       llvm::make_filter_range(llvm::reverse(chain), isProjection)) {
    Value mask = getFixedOperand(link).get();
    inside = inside.project(mask);
    all = all ? all.apply<AndOp>(mask) : all.with(mask);
  }
  Term sum = inside.apply<DotOp>(inside);
  if (llvm::any_of(chain, isOffset)) {
    outside = outside.project(all.apply<NotOp>());
    sum = sum + outside.apply<DotOp>(outside);
  }
  varying.insert(sum);
  dot.replaceAllUsesWith(Value(sum));
}

/// Hoists the axes along which all masks and weights are constant, as only then
/// do they commute with the transform. Returns true if no axis is left, which
/// may expose another transform.
template <typename Op, typename Inverse>
static bool hoistTransform(DotOp dot, DenseSet<Value> &varying) {
  Chain chain = findChain(dot.getLhs(), varying);
  auto transform = (chain.empty() ? dot.getLhs() : chain.back()->get())
                       .template getDefiningOp<Op>();
  if (!transform || !llvm::all_of(dot.getLhs().getUsers(),
                                  [&](Operation *user) { return user == dot; }))
    return false;
  uint64_t uniform = ~uint64_t{0};
  for (OpOperand *link : chain) {
    if (!link->get().hasOneUse())
      return false;
    if (!isOffset(link) && !isa<NegOp>(link->getOwner()))
      uniform &= getUniformAxes(getFixedOperand(link).get());
  }
  Indices moved, kept;
  for (int64_t axis : transform.getAxes())
    (uniform >> axis & 1 ? moved : kept).push_back(axis);
  if (moved.empty())
    return false;

  for (OpOperand *link : llvm::make_filter_range(chain, isOffset)) {
    OpOperand &data = getFixedOperand(link);
    OpBuilder builder(link->getOwner());
    data.set(Inverse::create(builder, transform.getLoc(), data.get(), moved,
                             transform.getCentered()));
  }
  if (!kept.empty()) {
    transform.setAxes(kept);
    return false;
  }
  transform.replaceAllUsesWith(transform.getInput());
  varying.erase(transform);
  transform.erase();
  return true;
}

static void hoistTransforms(DotOp dot, DenseSet<Value> &varying) {
  while (hoistTransform<FtOp, IftOp>(dot, varying) ||
         hoistTransform<IftOp, FtOp>(dot, varying)) {
  }
}

namespace {

struct SplitProjections
    : cel::impl::SplitProjectionsPassBase<SplitProjections> {
  void runOnOperation() override {
    forEachNorm(getOperation(), splitProjections);
  }
};

struct HoistTransforms : cel::impl::HoistTransformsPassBase<HoistTransforms> {
  void runOnOperation() override {
    forEachNorm(getOperation(), hoistTransforms);
  }
};

} // namespace
