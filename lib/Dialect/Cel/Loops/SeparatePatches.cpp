//===- SeparatePatches.cpp - Sources and receivers, added in place --------===//
//
// A patch adds a small padded field, such as a point source, to a large one.
// The runtime does that in place, and touches only the small field's elements.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/IR/Loop.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Loops/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SEPARATEPATCHESPASS
#include "cel/Dialect/Cel/Loops/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// With fewer elements, a pass over the whole field costs less than a separate
/// call to add the patch.
static constexpr int64_t smallestPatched = 1024;
/// The least ratio of a field's size to its patch's, as a patch is added by
/// scalar code on one thread.
static constexpr int64_t sparsity = 16;
/// The same for a pad that depends on a state. That is usually the boundary of
/// a stencil, which is better left in the stencil's kernel.
static constexpr int64_t evolvingSparsity = 1024;
/// Bounds the recursion through nested sums.
static constexpr int maxSumDepth = 32;

static int64_t getSize(Value field) {
  return getFieldType(field).getNumElements();
}

namespace {
class Separator {
public:
  explicit Separator(IterateOp loop);
  void separate(Operation *sum);

private:
  bool isSparse(Value term) const;
  bool isWorthwhile(Value sum, Value dense);
  Term removePatches(Term term, bool negated, int depth);

  IterateOp loop;
  /// The fields that depend on a state.
  DenseSet<Value> evolving;
  SmallVector<std::pair<PadOp, bool>> patches;
};
} // namespace

Separator::Separator(IterateOp loop) : loop(loop) {
  evolving = findMoved(
      loop, llvm::to_vector_of<Value>(
                loop.getStep().getArguments().take_front(loop.getNumStates())));
}

bool Separator::isSparse(Value term) const {
  auto pad = term.getDefiningOp<PadOp>();
  return pad && getSize(pad.getInput()) <=
                    getSize(pad) /
                        (evolving.contains(term) ? evolvingSparsity : sparsity);
}

static bool isPartOfSum(Value field) {
  return field.hasOneUse() && isa<AddOp, SubOp>(*field.user_begin());
}

/// Builds the sum `term` without its patches, which it collects.
Term Separator::removePatches(Term term, bool negated, int depth) {
  Value field = term;
  if (isSparse(field)) {
    patches.emplace_back(field.getDefiningOp<PadOp>(), negated);
    return term.with({});
  }
  Operation *op = field.getDefiningOp();
  if (!isa_and_present<AddOp, SubOp>(op) || depth > maxSumDepth ||
      (depth > 0 && !field.hasOneUse()))
    return term;
  size_t before = patches.size();
  bool subtracts = isa<SubOp>(op);
  Term lhs = removePatches(term.with(op->getOperand(0)), negated, depth + 1);
  Term rhs = removePatches(term.with(op->getOperand(1)), negated != subtracts,
                           depth + 1);
  return patches.size() == before ? term : subtracts ? lhs - rhs : lhs + rhs;
}

/// Whether `dense`, the sum without its patches, would be stored anyway and has
/// no other reader, so that it can be updated in place.
bool Separator::isWorthwhile(Value sum, Value dense) {
  if (!dense || dense.hasNUsesOrMore(2) || dense.getDefiningOp<IterateOp>() ||
      llvm::is_contained(loop.getYielded().drop_front(loop.getNumStates()),
                         sum))
    return false;
  if (auto state = dyn_cast<BlockArgument>(dense))
    return state.getArgNumber() < loop.getNumStates() && !loop.getCheckpoints();
  // A patch stops pointwise users from fusing with the sum. That is no loss if
  // a stencil reads the sum, which must then be stored first.
  auto isShift = [&](Operation *user) {
    return isa<SliceOp, RollOp>(user) &&
           getSize(user->getResult(0)) > getSize(sum) / 2;
  };
  return llvm::any_of(sum.getUsers(), llvm::IsaPred<YieldOp>) &&
         (llvm::all_of(sum.getUsers(), llvm::IsaPred<YieldOp, SliceOp>) ||
          llvm::any_of(sum.getUsers(), isShift));
}

void Separator::separate(Operation *op) {
  Value sum = op->getResult(0);
  if (isPartOfSum(sum) || getSize(sum) < smallestPatched)
    return;
  OpBuilder builder(op);
  patches.clear();
  Term patched = removePatches(Term(builder, op->getLoc(), sum), false, 0);
  if (patches.empty() || !isWorthwhile(sum, patched))
    return;
  for (auto [pad, negated] : patches) {
    Term values = getTerm(builder, pad);
    patched =
        patched + (negated ? -values : values)
                      .pad(getShape(pad), pad.getStarts(), pad.getStrides());
    Value(patched).getDefiningOp()->setAttr(patchAttrName,
                                            builder.getUnitAttr());
  }
  sum.replaceAllUsesWith(patched);
}

namespace {
struct SeparatePatches : cel::impl::SeparatePatchesPassBase<SeparatePatches> {
  void runOnOperation() override {
    getOperation().walk([](IterateOp loop) {
      Separator separator(loop);
      SmallVector<Operation *> sums;
      for (Operation &op : loop.getStep())
        if (isa<AddOp, SubOp>(op) && !isPatch(&op))
          sums.push_back(&op);
      for (Operation *sum : sums)
        separator.separate(sum);
      eraseUnused(loop.getStep());
    });
  }
};
} // namespace
