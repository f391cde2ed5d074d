//===- Layout.cpp - Where a buffer keeps each element ---------------------===//

#include "cel/Dialect/Plan/Analysis/Layout.h"

using namespace mlir;
using namespace mlir::plan;

/// Addresses this far apart compete for one set of the first-level cache.
static constexpr int64_t aliasingBytes = 4096;

std::pair<Value, int64_t> plan::findHost(Value buffer) {
  if (!hasRole(buffer, withinAttrName))
    return {buffer, 0};
  auto function = cast<func::FuncOp>(buffer.getParentBlock()->getParentOp());
  auto place = function.getArgAttrOfType<DenseI64ArrayAttr>(
      cast<BlockArgument>(buffer).getArgNumber(), withinAttrName);
  return {function.getArgument(place[0]), place[1]};
}

/// How many positions of `axis` a buffer keeps. Each goes to its remainder by
/// that, so a ring that wraps around needs a size that parts the axis's ends.
static int64_t getWindow(AllocOp alloc, LoopOp loop, int64_t axis) {
  int64_t extent = getShape(alloc)[axis];
  int64_t least =
      std::min<int64_t>(loop.getTile() + 2 * getHalo(alloc, axis), extent);
  int64_t window = least;
  while (loop.getPeriodic() && loop.getSliding() && extent % window > 0 &&
         extent % window < least)
    ++window;
  return window;
}

Layout Layout::of(Value buffer) {
  Layout layout;
  layout.scalar = getScalarType(buffer);
  layout.parts = getParts(buffer);
  layout.window = layout.shape = llvm::to_vector(getShape(buffer));
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(layout.shape)));
  if (auto alloc = buffer.getDefiningOp<AllocOp>()) {
    for (auto [tile, axis] : llvm::zip(alloc.getTiles(), alloc.getAxes()))
      layout.window[axis] = getWindow(alloc, getLoop(tile), axis);
    layout.lanes = axisOrNone(alloc.getLanes());
    layout.width = getWidth(alloc);
    layout.rows = alloc.getRows();
    layout.banked =
        alloc.getSpace() == Space::local && target::isForDevice(alloc);
    if (alloc.getOrder())
      order = llvm::to_vector(*alloc.getOrder());
    if (alloc.getPacked()) {
      layout.packedAxis = order.back();
      if (alloc.getChained())
        layout.chainedAxis = layout.lanes;
    }
  }
  layout.computeStrides(order);
  if (auto [host, offset] = findHost(buffer); host != buffer) {
    layout.start = offset / layout.getScalarBytes();
    layout.size = getSize(host) * layout.parts;
  }
  return layout;
}

Layout Layout::ofStrip(int64_t length, int64_t width, Type scalar) {
  Layout layout;
  layout.scalar = scalar;
  layout.parts = 2;
  layout.window = layout.shape = {length, width};
  layout.lanes = 1;
  layout.width = width;
  layout.computeStrides({1, 0});
  return layout;
}

Layout Layout::ofArray(ArrayRef<int64_t> shape, Type scalar) {
  Layout layout;
  layout.scalar = scalar;
  layout.window = layout.shape = llvm::to_vector(shape);
  layout.computeStrides(llvm::to_vector(llvm::seq<int64_t>(std::ssize(shape))));
  return layout;
}

bool Layout::isBlocked(size_t axis) const {
  return static_cast<int64_t>(axis) == lanes && !rows;
}

void Layout::computeStrides(ArrayRef<int64_t> order) {
  strides.resize(shape.size());
  if (lanes != noAxis) {
    window[lanes] = llvm::divideCeilSigned(window[lanes], width) * width;
    partStride = rows ? window[lanes] : width;
    strides[lanes] = 1;
  }
  size = parts * partStride;
  bool padsRow = banked;
  for (int64_t axis : llvm::reverse(order)) {
    if (axis == lanes && rows)
      continue;
    int64_t count = window[axis] / (isBlocked(axis) ? width : 1);
    // Packed strips stay on page boundaries, so that they touch fewer pages.
    if (lanes != noAxis && packedAxis == noAxis && count > 1 &&
        size * getScalarBytes() % aliasingBytes == 0)
      size += parts * width;
    strides[axis] = size;
    if (count > 1 && std::exchange(padsRow, false))
      count = getBankedPitch(count);
    size *= count;
  }
}

int64_t Layout::getPaddedExtent(size_t axis) const {
  return static_cast<int64_t>(axis) == lanes
             ? llvm::divideCeilSigned(shape[axis], width) * width
             : shape[axis];
}
