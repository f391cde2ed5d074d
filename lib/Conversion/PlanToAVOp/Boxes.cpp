//===- Boxes.cpp - The bytes that an AVOp declares ------------------------===//

#include "Boxes.h"

using namespace mlir;
using namespace mlir::plan;

avop::BoxAttr plan::getBox(const Layout &layout, avop::Mode mode,
                           FlatSymbolRefAttr buffer, ArrayRef<Span> spans) {
  // Pairs of stride and count, in bytes.
  int64_t unit = layout.getScalarBytes(), offset = layout.start * unit;
  SmallVector<std::pair<int64_t, int64_t>> dims{
      {1, unit * (layout.lanes == noAxis || layout.rows ? 1 : layout.width)},
      {unit * layout.partStride, layout.parts}};
  for (auto [axis, whole] : llvm::enumerate(spans)) {
    Span span = whole;
    if (layout.window[axis] < layout.shape[axis] ||
        span.end >= layout.shape[axis])
      span = {layout.window[axis] < layout.shape[axis] ? 0 : span.begin,
              layout.window[axis]};
    if (layout.isBlocked(axis))
      span = {span.begin / layout.width,
              llvm::divideCeilSigned(span.end, layout.width)};
    offset += span.begin * layout.strides[axis] * unit;
    dims.emplace_back(layout.strides[axis] * unit, span.end - span.begin);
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
