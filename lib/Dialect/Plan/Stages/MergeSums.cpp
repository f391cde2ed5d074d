//===- MergeSums.cpp - One contraction for several that are added ---------===//

#include "Storage.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

#include <map>

namespace mlir::plan {
#define GEN_PASS_DEF_MERGESUMSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::Indices;
using mlir::cel::Term;

/// The products of one term are straight-line code.
static constexpr size_t maxProducts = 64;

namespace {
/// Along one axis, position `i` in `valid` has element `i + offset`.
struct Window {
  int64_t offset;
  Span valid;
};

/// A field as it is added to the root of a sum.
struct Addend {
  Value field;
  SmallVector<Window> windows;
  bool isNegated = false;
};
} // namespace

static bool isWindow(Operation *op) {
  return isa<cel::SliceOp, cel::PadOp>(op) &&
         llvm::all_of(cel::getAxisRule(op).operands[0].indices,
                      [](const cel::AxisIndex &index) {
                        return index.stride == 1 && index.dilation == 1;
                      });
}

/// Looks through the additions and windows that serve `root` alone, and adds
/// those to `seen`.
static SmallVector<Addend> findAddends(Value root,
                                       DenseSet<Operation *> &seen) {
  SmallVector<Addend> addends, pending{{root, {}}};
  for (int64_t extent : getShape(root))
    pending[0].windows.push_back({0, {0, extent}});
  while (!pending.empty()) {
    Addend next = pending.pop_back_val();
    Operation *op = next.field.getDefiningOp();
    if (!op || (next.field != root && !next.field.hasOneUse()) ||
        !(isa<cel::AddOp, cel::SubOp>(op) || isWindow(op))) {
      addends.push_back(next);
      continue;
    }
    seen.insert(op);
    if (op->getNumOperands() == 2) {
      pending.push_back({op->getOperand(1), next.windows,
                         next.isNegated != isa<cel::SubOp>(op)});
    } else {
      cel::AxisRule::Field input = cel::getAxisRule(op).operands[0];
      for (auto [window, index, extent] :
           llvm::zip(next.windows, input.indices, input.shape)) {
        window.offset += index.offset;
        window.valid = window.valid.meet(Span{0, extent} - window.offset);
      }
    }
    next.field = op->getOperand(0);
    pending.push_back(next);
  }
  return addends;
}

static Term applyWindows(Term x, ArrayRef<Window> windows,
                         ArrayRef<int64_t> shape) {
  Indices counts, from, to;
  for (const Window &window : windows) {
    counts.push_back(window.valid.size());
    from.push_back(window.valid.begin + window.offset);
    to.push_back(window.valid.begin);
  }
  return x.slice(counts, from).pad(shape, to);
}

/// Leaves the factor as it is along the axes that it is broadcast along, and
/// takes those that it is not out of `unmasked`.
static Term moveFactor(Term factor, ArrayRef<Window> windows,
                       ArrayRef<int64_t> shape, uint64_t &unmasked) {
  Indices axes = cel::getOtherAxes({}, std::ssize(shape)), extents;
  if (auto broadcast = Value(factor).getDefiningOp<cel::BroadcastOp>()) {
    axes = Indices(broadcast.getAxes());
    factor = factor.with(broadcast.getInput());
  }
  SmallVector<Window> own;
  for (auto [axis, extent] : llvm::zip(axes, cel::getShape(factor))) {
    own.push_back(extent == 1 ? Window{0, {0, 1}} : windows[axis]);
    extents.push_back(extent == 1 ? 1 : shape[axis]);
    if (extent > 1)
      unmasked &= ~(uint64_t{1} << axis);
  }
  return applyWindows(factor, own, extents).broadcast(shape, axes);
}

/// The shape of a sum's term, with its kept axes as long as those of `root`.
static Indices getTermShape(cel::ReduceOp sum, Value root) {
  Indices shape(getShape(root));
  for (int64_t axis : sum.getAxes())
    shape.insert(shape.begin() + axis, getShape(sum.getInput())[axis]);
  return shape;
}

/// The addend's product, at the positions of the root.
static Term moveProduct(OpBuilder &builder, Addend addend,
                        ArrayRef<int64_t> shape) {
  auto sum = addend.field.getDefiningOp<cel::ReduceOp>();
  for (int64_t axis : sum.getAxes())
    addend.windows.insert(addend.windows.begin() + axis, {0, {0, shape[axis]}});
  uint64_t padded = 0;
  for (auto [axis, window] : llvm::enumerate(addend.windows))
    padded |= uint64_t{window.valid.size() < shape[axis]} << axis;
  Operation *product = sum.getInput().getDefiningOp();
  uint64_t unmasked = padded;
  auto move = [&](unsigned index) {
    return moveFactor(cel::getTerm(builder, product, index), addend.windows,
                      shape, unmasked);
  };
  Term lhs = move(0), rhs = move(1);
  if (unmasked)
    return lhs.with({});
  if (addend.isNegated)
    lhs = -lhs;
  // The padding stays zero, whatever the other factor is.
  return padded || isa<cel::StrongMulOp>(product) ? lhs.strongMul(rhs)
                                                  : lhs * rhs;
}

static bool isLoneContraction(const Addend &addend) {
  auto sum = addend.field.getDefiningOp<cel::ReduceOp>();
  return sum && sum->hasOneUse() && sum.getInput().hasOneUse() &&
         getProducts(sum.getInput()).size() == 1;
}

static void merge(Value root, ArrayRef<Addend> addends) {
  // By the summed axes, and the shape of the term.
  std::map<std::pair<Indices, Indices>, SmallVector<const Addend *>> groups;
  for (const Addend &addend : addends) {
    if (!llvm::all_of(addend.windows, [](Window w) { return bool(w.valid); }))
      return;
    if (auto sum = addend.field.getDefiningOp<cel::ReduceOp>();
        isLoneContraction(addend))
      if (auto &group =
              groups[{Indices(sum.getAxes()), getTermShape(sum, root)}];
          group.size() < maxProducts)
        group.push_back(&addend);
  }
  OpBuilder builder(root.getDefiningOp());
  Term total(builder, root.getLoc(), {});
  DenseSet<const Addend *> merged;
  for (const auto &[key, group] : groups) {
    if (group.size() < 2)
      continue;
    Term term = total.with({});
    for (const Addend *addend : group)
      if (Term product = moveProduct(builder, *addend, key.second)) {
        term = term + product;
        merged.insert(addend);
      }
    if (term)
      total = total + term.reduce(key.first);
  }
  if (!total)
    return;
  for (const Addend &addend : addends)
    if (!merged.contains(&addend)) {
      Term x = applyWindows(total.with(addend.field), addend.windows,
                            getShape(root));
      total = addend.isNegated ? total - x : total + x;
    }
  root.replaceAllUsesWith(total);
}

namespace {
struct MergeSums : plan::impl::MergeSumsPassBase<MergeSums> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkLowerable(function)))
      return signalPassFailure();
    DenseMap<Value, FieldInfo> fields = findDependences(function);
    DenseSet<Operation *> seen;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(
             llvm::reverse(function.front().without_terminator())))) {
      Value root = op->getResult(0);
      if (seen.contains(op) ||
          !(isa<cel::AddOp, cel::SubOp>(op) || isWindow(op)) ||
          getSize(root) == 1)
        continue;
      SmallVector<Addend> addends = findAddends(root, seen);
      // Work for `prepare`, or for another phase, stays apart. A sum of spectra
      // is added up as each one is made.
      if (llvm::all_of(addends, [&](const Addend &addend) {
            auto info = fields.find(addend.field);
            return !isLoneContraction(addend) ||
                   (info != fields.end() && !info->second.afterTransform &&
                    info->second.arguments == fields.at(root).arguments &&
                    info->second.phase == fields.at(root).phase);
          }))
        merge(root, addends);
    }
    eraseDeadOps(function);
  }
};
} // namespace
