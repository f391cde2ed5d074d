//===- Expand.cpp - Stencils, contractions and joins as simpler ops -------===//

#include "Convolution.h"
#include "Patches.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"

namespace mlir::cel {
#define GEN_PASS_DEF_EXPANDPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// A field like `x` that is 0 but for `count` planes from `to` along `axis`.
/// They are planes of `x`, from `from` in steps of 1, -1 or 0.
static Term copyPlanes(Term x, size_t axis, int64_t to, int64_t count,
                       int64_t from, int64_t step) {
  Indices shape(getShape(x)), starts(shape.size(), 0), strides(shape.size(), 1);
  shape[axis] = step ? count : 1;
  starts[axis] = from;
  strides[axis] = step ? step : 1;
  Term planes = x.slice(shape, starts, strides);
  shape[axis] = count;
  starts[axis] = to;
  return planes.broadcast(shape, getOtherAxes({}, shape.size()))
      .pad(getShape(x), starts);
}

static Term shiftClamped(Term x, size_t axis, int64_t offset) {
  int64_t n = getShape(x)[axis], edge = std::min(std::abs(offset), n - 1);
  if (edge == 0)
    return x;
  if (offset > 0) {
    Term core = copyPlanes(x, axis, 0, n - edge, edge, 1);
    return core + copyPlanes(x, axis, n - edge, edge, n - 1, 0);
  }
  Term core = copyPlanes(x, axis, edge, n - edge, 0, 1);
  return core + copyPlanes(x, axis, 0, edge, 0, 0);
}

/// The source index bounces between the ends; each straight run is one copy.
static Term shiftReflected(Term x, size_t axis, int64_t offset) {
  int64_t n = getShape(x)[axis], period = 2 * (n - 1);
  if (n == 1)
    return x;
  Term sum = x.with({});
  for (int64_t to = 0, count; to < n; to += count) {
    int64_t phase = wrap(to + offset, period);
    bool rises = phase < n;
    count = std::min(n - to, (rises ? n : period) - phase);
    sum = sum + copyPlanes(x, axis, to, count, rises ? phase : period - phase,
                           rises ? 1 : -1);
  }
  return sum;
}

namespace {
/// A stencil's geometry, with an entry for every axis of its fields.
struct Stencil {
  explicit Stencil(StencilZipOp op);
  Term gatherTap(Term x, ArrayRef<int64_t> offset) const;

  SmallVector<StringRef> boundaries;
  SmallVector<Indices> offsets;
  /// The box that the body is computed on: all of each axis but `interior`
  /// ones.
  Indices starts, shape;
};
} // namespace

Stencil::Stencil(StencilZipOp op) : shape(getShape(op.getInputs()[0])) {
  size_t leading = shape.size() - op.getBoundaries().size();
  boundaries.assign(leading, "zero");
  llvm::append_range(boundaries,
                     op.getBoundaries().getAsValueRange<StringAttr>());
  for (auto list : op.getOffsets().getAsRange<ArrayAttr>()) {
    Indices &offset = offsets.emplace_back(leading, 0);
    for (auto entry : list.getAsRange<IntegerAttr>())
      offset.push_back(entry.getInt());
  }
  for (auto [axis, boundary] : llvm::enumerate(boundaries)) {
    int64_t before = 0, after = 0;
    if (boundary == "interior")
      for (const Indices &offset : offsets) {
        before = std::max(before, -offset[axis]);
        after = std::max(after, offset[axis]);
      }
    starts.push_back(before);
    shape[axis] -= before + after;
  }
}

Term Stencil::gatherTap(Term x, ArrayRef<int64_t> offset) const {
  Indices overlap(shape), from(shape.size(), 0), to(from), shifts(from);
  for (auto [axis, boundary, shift] : llvm::enumerate(boundaries, offset)) {
    if (boundary == "zero") {
      overlap[axis] -= std::abs(shift);
      (shift > 0 ? from : to)[axis] = std::abs(shift);
      if (overlap[axis] <= 0)
        return x.slice(shape, starts).constant(0);
    } else if (boundary == "interior") {
      from[axis] = starts[axis] + shift;
    } else if (boundary == "periodic") {
      shifts[axis] = -shift % shape[axis];
    } else {
      x = (boundary == "clamp" ? shiftClamped : shiftReflected)(x, axis, shift);
    }
  }
  return x.roll(shifts).slice(overlap, from).pad(shape, to);
}

static SmallVector<Value> expandStencil(OpBuilder &builder, StencilZipOp op) {
  Stencil stencil(op);
  SmallVector<Value> results;
  if (llvm::any_of(stencil.shape, [](int64_t extent) { return extent <= 0; })) {
    for (Type type : op.getResultTypes())
      results.push_back(createConstant(builder, op.getLoc(), type, 0));
    return results;
  }
  Block &body = op.getBody().front();
  IRMapping fields;
  for (auto [index, offset] : llvm::enumerate(stencil.offsets))
    fields.map(body.getArgument(index),
               Value(stencil.gatherTap(getTerm(builder, op, index), offset)));
  for (Operation &scalar : body.without_terminator()) {
    Value field = builder.clone(scalar, fields)->getResult(0);
    field.setType(getFieldType(field).clone(stencil.shape));
  }
  for (Value scalar : body.back().getOperands())
    results.push_back(Term(builder, op.getLoc(), fields.lookup(scalar))
                          .pad(getShape(op.getInputs()[0]), stencil.starts));
  return results;
}

/// Interleaves the axes of both operands, each in its own order, so that only
/// pairs that cross need a transpose.
static Value expandContract(OpBuilder &builder, ContractOp op) {
  Term lhs = getTerm(builder, op, 0), rhs = getTerm(builder, op, 1);
  SmallVector<std::pair<int64_t, int64_t>> pairs;
  for (auto [left, right] : llvm::zip(op.getLhsAxes(), op.getRhsAxes()))
    pairs.emplace_back(left, right);
  llvm::sort(pairs);
  Indices places(op.getRhsAxes()),
      order = getOtherAxes({}, getShape(rhs).size());
  llvm::sort(places);
  for (auto [pair, place] : llvm::zip(pairs, places))
    order[place] = std::exchange(pair.second, place);
  rhs = rhs.transpose(order);

  Indices shape, lhsAxes, rhsAxes, summed, lhsFree, rhsFree;
  auto addFree = [&](Term x, Indices &axes, Indices &free, int64_t end) {
    while (std::ssize(axes) < end) {
      free.push_back(shape.size() - summed.size());
      shape.push_back(getShape(x)[axes.size()]);
      axes.push_back(shape.size() - 1);
    }
  };
  for (auto [left, right] : pairs) {
    addFree(lhs, lhsAxes, lhsFree, left);
    addFree(rhs, rhsAxes, rhsFree, right);
    for (Indices *axes : {&lhsAxes, &rhsAxes, &summed})
      axes->push_back(shape.size());
    shape.push_back(getShape(lhs)[left]);
  }
  addFree(lhs, lhsAxes, lhsFree, getShape(lhs).size());
  addFree(rhs, rhsAxes, rhsFree, getShape(rhs).size());
  lhsFree.append(rhsFree);
  lhs = lhs.broadcast(shape, lhsAxes);
  rhs = rhs.broadcast(shape, rhsAxes);
  return (op.getStrong() ? lhs.strongMul(rhs) : lhs * rhs)
      .reduce(summed)
      .transpose(lhsFree);
}

static Value expandConcat(OpBuilder &builder, ConcatOp op) {
  if (Value patches = takePatches(builder, op))
    return patches;
  Term sum(builder, op.getLoc(), {});
  Indices starts(getShape(op).size(), 0);
  for (Value input : op.getInputs()) {
    sum = sum + sum.with(input).pad(getShape(op), starts);
    starts[op.getAxis()] += getShape(input)[op.getAxis()];
  }
  return sum;
}

static Value expandGather(OpBuilder &builder, GatherOp op) {
  Value table = op.getSources();
  Value positions = ToPositionOp::create(
      builder, op.getLoc(), getFieldType(table).clone(builder.getI32Type()),
      table);
  int64_t axis = op.getAxisAttr().getInt();
  Indices shape(getShape(op));
  shape.insert(shape.begin() + axis, getShape(table)[0]);
  return getTerm(builder, op)
      .with(TakeOp::create(builder, op.getLoc(), op.getType().clone(shape),
                           op.getInput(), positions, axis))
      .reduce(axis);
}

/// Whether an operand that is slightly below 0, and not slightly above, changes
/// the result by more than rounding.
static bool needsSign(OpOperand &use) {
  Operation *op = use.getOwner();
  if (isa<DivOp, FmodOp, KeepSignOp>(op))
    return use.getOperandNumber() > 0;
  if (isa<func::ReturnOp>(op))
    return !op->getParentOp()->hasAttr(objectiveAttrName);
  if (auto power = dyn_cast<PowOp>(op))
    return matchConstant(power.getRhs()) != 2.0;
  return isa<LogOp, Log2Op, Log10Op, SqrtOp, AcoshOp, AsinOp, AcosOp, SignOp,
             FloorOp, ToPositionOp, CompareOp, Atan2Op, AngleOp, IterateOp,
             YieldOp>(op);
}

static bool forgetsSign(Operation *op) {
  if (isa<MulOp, DotOp>(op))
    return op->getOperand(0) == op->getOperand(1);
  return isa<AbsOp, PowOp, ExpOp, CosOp, CoshOp, FtOp, IftOp>(op);
}

/// The adjoint of a convolution may come in a `cel.keep_sign`, whose field is
/// the cotangent of that convolution. The direct method keeps signs and zeros
/// as it is.
static void dropIfDirect(KeepSignOp keep) {
  auto arriving = keep.getField().getDefiningOp<VjpOp>();
  auto watch = arriving ? arriving.getInputs().front().getDefiningOp<WatchOp>()
                        : nullptr;
  if (auto convolve =
          watch ? watch.getInput().getDefiningOp<ConvolveOp>() : nullptr;
      convolve && isDirect(convolve)) {
    keep.replaceAllUsesWith(keep.getInput());
    keep.erase();
  }
}

/// Least squares gains nothing from `cel.keep_sign`, and must stay linear.
static void dropNeedlessSigns(ModuleOp module) {
  DenseSet<Value> needed;
  module.walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    bool isNeeded = llvm::any_of(op->getResults(),
                                 [&](Value y) { return needed.contains(y); });
    if (auto keep = dyn_cast<KeepSignOp>(op); keep && !isNeeded) {
      keep.replaceAllUsesWith(keep.getInput());
      return keep.erase();
    }
    for (OpOperand &use : op->getOpOperands())
      if (needsSign(use) || (isNeeded && !forgetsSign(op)))
        needed.insert(use.get());
  });
}

namespace {
struct Expand : cel::impl::ExpandPassBase<Expand> {
  using Base::Base;

  void runOnOperation() override {
    getOperation().walk(dropIfDirect);
    getOperation().walk([&](Operation *op) {
      IRRewriter rewriter(op);
      if (auto stencil = dyn_cast<StencilZipOp>(op))
        rewriter.replaceOp(op, expandStencil(rewriter, stencil));
      else if (auto contract = dyn_cast<ContractOp>(op);
               contract && !keepContractions)
        rewriter.replaceOp(op, expandContract(rewriter, contract));
      else if (auto convolve = dyn_cast<ConvolveOp>(op))
        rewriter.replaceOp(op, expandConvolution(rewriter, convolve));
      else if (auto lookup = dyn_cast<GatherOp>(op))
        rewriter.replaceOp(op, expandGather(rewriter, lookup));
      else if (auto concat = dyn_cast<ConcatOp>(op))
        rewriter.replaceOp(op, expandConcat(rewriter, concat));
    });
    dropNeedlessSigns(getOperation());
  }
};
} // namespace
