//===- Comb.cpp - The bytes of a box --------------------------------------===//

#include "Comb.h"

#include <numeric>

using namespace mlir;
using namespace mlir::avop;

Shape::Shape(BoxAttr box, int64_t base) {
  int64_t begin = base + box.getOffset(), span = 1;
  ArrayRef<int64_t> sizes = box.getSizes(), strides = box.getStrides();
  for (size_t k = sizes.size(); k-- > 0;) {
    if (sizes[k] == 0) {
      axes.clear();
      span = 0;
      break;
    }
    if (sizes[k] == 1)
      continue;
    if (!axes.empty() && strides[k] == axes.back().size * axes.back().stride)
      axes.back().size *= sizes[k];
    else if (!axes.empty() || strides[k] != span)
      axes.push_back({sizes[k], strides[k]});
    span += (sizes[k] - 1) * strides[k];
  }
  std::reverse(axes.begin(), axes.end());
  hull = {begin, begin + span};
}

std::optional<Interval> avop::intersect(Comb a, Comb b) {
  Interval both{std::max(a.begin, b.begin), std::min(a.end, b.end)};
  if (both.isEmpty())
    return std::nullopt;
  if (std::pair(a.getStride(), b.begin) < std::pair(b.getStride(), a.begin))
    std::swap(a, b);
  if (a.axes.empty())
    return both;
  auto [size, stride] = a.axes.front();
  int64_t first = a.findRow(both.begin);

  // In step, with `b` the later: if any of its rows meets `a`, its first does.
  if (stride == b.getStride()) {
    std::optional<Interval> found = intersect(a.getRow(first), b.getRow(0));
    if (found || first + 1 == size)
      return found;
    return intersect(a.getRow(first + 1), b.getRow(0));
  }

  // Only the first and last of these rows can stick out of `b`'s hull. Inside
  // it `b` is periodic, so after `period` rows the answers repeat.
  int64_t last = a.findRow(both.end - 1);
  int64_t period =
      b.axes.empty() ? 1 : b.getStride() / std::gcd(stride, b.getStride());
  for (int64_t row = first; row < last && row <= first + period; ++row)
    if (std::optional<Interval> found = intersect(a.getRow(row), b))
      return found;
  return intersect(a.getRow(last), b);
}
