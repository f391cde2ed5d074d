//===- Patches.cpp - A stack of slices as one lookup ----------------------===//

#include "Patches.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::cel;

/// Fewer slices are cheap as pads, which also fuse better.
static constexpr size_t minPatches = 32;

/// Looks through the ops that keep the elements and their order.
static SliceOp findSlice(Value field) {
  auto count = [](Value x) { return getFieldType(x).getNumElements(); };
  for (Operation *op; (op = field.getDefiningOp()) &&
                      isa<BroadcastOp, ReshapeOp>(op) &&
                      count(op->getOperand(0)) == count(field);)
    field = op->getOperand(0);
  return field.getDefiningOp<SliceOp>();
}

Value cel::takePatches(OpBuilder &builder, ConcatOp op) {
  auto slices = llvm::map_to_vector(op.getInputs(), findSlice);
  SliceOp first = slices.front();
  int64_t axis = op.getAxisAttr().getInt(), count = std::ssize(slices);
  if (slices.size() < minPatches || getShape(op)[axis] != count ||
      !llvm::all_of(slices, [&](SliceOp slice) {
        return slice && first && slice.getInput() == first.getInput() &&
               slice.getType() == first.getType() &&
               slice.getStrides() == first.getStrides();
      }))
    return nullptr;

  Location loc = op.getLoc();
  Indices strides = computeStrides(getShape(first.getInput()));
  int64_t size = getFieldType(first.getInput()).getNumElements();
  // Any f64 field halves the lanes of the whole model.
  Type exact = size <= 1 << 24 ? builder.getF32Type() : builder.getF64Type();
  Term zero(builder, loc,
            createConstant(builder, loc, RankedTensorType::get(1, exact), 0));
  Term corners = zero.with({}), offsets = corners;
  for (auto [index, slice] : llvm::enumerate(slices))
    corners = corners + zero.constant(static_cast<double>(linearize(
                                          slice.getStarts(), strides)))
                            .pad(count, static_cast<int64_t>(index));
  for (auto [own, extent, step, stride] :
       llvm::enumerate(getShape(first), first.getStrides(), strides))
    offsets =
        offsets + zero.ramp(extent, step * stride)
                      .broadcast(getShape(first), static_cast<int64_t>(own));
  ArrayRef<int64_t> shape = getShape(op);
  Term sum = corners.broadcast(shape, axis) +
             offsets.reshape(getShape(op.getInputs().front()))
                 .broadcast(shape, getOtherAxes({}, shape.size()));
  Value positions = ToPositionOp::create(
      builder, loc,
      op.getType().clone(builder.getIntegerType(size > INT32_MAX ? 64 : 32)),
      sum);
  return TakeOp::create(builder, loc, op.getType(),
                        sum.with(first.getInput()).reshape(size), positions, 0);
}
