//===- Residuals.cpp - Moves work out from under a squared norm -----------===//
//
// Both passes look at dot(r, r), where r comes from one field that variables
// affect, by a chain of masks, weights and offsets that they do not.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Autodiff/Objective.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SPLITPROJECTIONSPASS
#define GEN_PASS_DEF_HOISTTRANSFORMSPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Keeps the passes linear when many norms share one long chain.
static constexpr size_t maxChain = 32;

/// The varying operand of each op in a chain, from the norm inwards.
using Chain = SmallVector<OpOperand *>;

static Chain findChain(Value residual, const DenseSet<Value> &varying) {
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

static OpOperand &getFixedOperand(OpOperand *link) {
  return link->getOwner()->getOpOperand(1 - link->getOperandNumber());
}

static bool isProjection(OpOperand *link) {
  return isa<ProjectOp>(link->getOwner());
}
static bool isOffset(OpOperand *link) {
  return isa<AddOp, SubOp>(link->getOwner());
}

static void forEachNorm(ModuleOp module,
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

static Value replay(OpBuilder &builder, OpOperand *link, Value input) {
  Operation *clone = builder.clone(*link->getOwner());
  clone->setOperand(link->getOperandNumber(), input);
  return clone->getResult(0);
}

/// Where every mask is true, the projections do nothing. Anywhere else one of
/// them gives 0, so the residual is what it would be if the innermost did.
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

/// Returns whether the transform is gone, which may lay bare another.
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
