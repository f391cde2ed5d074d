//===- Layout.cpp - Where a buffer keeps each element ---------------------===//

#include "cel/Codegen/Vector/Layout.h"

#include "../../Conversion/PlanToAVOp/Messenger.h"

using namespace mlir;
using namespace mlir::plan;

/// Addresses this far apart compete for one set of the first-level cache.
static constexpr int64_t aliasingBytes = 4096;

/// Whether one call of a kernel reads all strips along the lanes in a row.
static bool isReadInOrder(AllocOp packed) {
  return llvm::all_of(packed->getUsers(), [&](Operation *user) {
    auto stage = cast<StageOp>(user->getParentOp());
    const int64_t *bound =
        llvm::find(stage.getAxes(), axisOrNone(stage.getLanes()));
    if (bound == stage.getAxes().end())
      return true;
    auto loop = cast<LoopOp>(stage->getParentOp());
    bool inKernel = false;
    while ((loop = loop->getParentOfType<LoopOp>()))
      inKernel |= loop.getChunks().has_value();
    // With another loop inside, the lanes would not be next to last in order.
    return inKernel;
  });
}

Layout Layout::of(Value buffer) {
  Layout layout;
  layout.scalar = getScalarType(buffer);
  layout.parts = getParts(buffer);
  layout.window = layout.shape = llvm::to_vector(getShape(buffer));
  auto order = llvm::to_vector(llvm::seq<int64_t>(std::ssize(layout.shape)));
  if (auto alloc = buffer.getDefiningOp<AllocOp>()) {
    for (auto [tile, axis] : llvm::zip(alloc.getTiles(), alloc.getAxes()))
      layout.window[axis] = static_cast<int64_t>(getLoop(tile).getTile());
    layout.lanes = axisOrNone(alloc.getLanes());
    layout.width = getWidth(alloc);
    layout.rows = alloc.getRows();
    if (alloc.getOrder())
      order = llvm::to_vector(*alloc.getOrder());
    if (alloc.getPacked()) {
      layout.packedAxis = order.back();
      if (order.end()[-2] == layout.lanes && isReadInOrder(alloc))
        layout.chainedAxis = layout.lanes;
    }
  }
  layout.computeStrides(order);
  if (std::optional<Nest> nest = findNest(buffer)) {
    layout.start = nest->offsetBytes / layout.getScalarBytes();
    layout.size = getSize(nest->host) * layout.parts;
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
  for (int64_t axis : llvm::reverse(order)) {
    if (axis == lanes && rows)
      continue;
    int64_t count = window[axis] / (isBlocked(axis) ? width : 1);
    // Packed strips stay on page boundaries, so that they touch fewer pages.
    if (lanes != noAxis && packedAxis == noAxis && count > 1 &&
        size * getScalarBytes() % aliasingBytes == 0)
      size += parts * width;
    strides[axis] = size;
    size *= count;
  }
}

int64_t Layout::getPaddedExtent(size_t axis) const {
  return static_cast<int64_t>(axis) == lanes
             ? llvm::divideCeilSigned(shape[axis], width) * width
             : shape[axis];
}

Index Layout::getAddress(IndexBuilder &indices,
                         const Position &position) const {
  Index address;
  for (auto [axis, whole] : llvm::enumerate(position)) {
    Index index =
        window[axis] < shape[axis] ? indices.mod(whole, window[axis]) : whole;
    if (isBlocked(axis))
      address = address + indices.floorDiv(index, width) * strides[axis] +
                indices.mod(index, width);
    else
      address = address + index * strides[axis];
  }
  // Rows that follow one another need no division to be read as one.
  return indices.rejoin(address);
}

avop::BoxAttr Layout::getBox(avop::Mode mode, FlatSymbolRefAttr buffer,
                             ArrayRef<Span> spans) const {
  // Pairs of stride and count, in bytes.
  int64_t unit = getScalarBytes(), offset = start * unit;
  SmallVector<std::pair<int64_t, int64_t>> dims{
      {1, unit * (lanes == noAxis || rows ? 1 : width)},
      {unit * partStride, parts}};
  for (auto [axis, whole] : llvm::enumerate(spans)) {
    Span span = whole;
    if (window[axis] < shape[axis] || span.end >= shape[axis])
      span = {window[axis] < shape[axis] ? 0 : span.begin, window[axis]};
    if (isBlocked(axis))
      span = {span.begin / width, llvm::divideCeilSigned(span.end, width)};
    offset += span.begin * strides[axis] * unit;
    dims.emplace_back(strides[axis] * unit, span.end - span.begin);
  }
  llvm::sort(dims);

  SmallVector<int64_t> sizes{1}, steps{1};
  for (auto [stride, count] : dims)
    if (stride == sizes.back() * steps.back()) {
      sizes.back() *= count;
    } else if (count > 1) {
      sizes.push_back(count);
      steps.push_back(stride);
    }
  std::reverse(sizes.begin(), sizes.end());
  std::reverse(steps.begin(), steps.end());
  return avop::BoxAttr::get(buffer.getContext(), mode, buffer, offset, sizes,
                            steps);
}
