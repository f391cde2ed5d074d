//===- Corners.cpp - One address for all the taps of a sample -------------===//

#include "cel/Codegen/Vector/Footprint.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

bool Corners::isStrided() const {
  const Layout &layout = storage.layout;
  int64_t leading = sampling.getLeading();
  return llvm::isInt<31>(llvm::product_of(sampling.getGrid()) * layout.parts *
                         context.b.width) &&
         llvm::all_of(llvm::seq<int64_t>(leading, layout.shape.size()),
                      [&](int64_t axis) {
                        return !layout.isBlocked(axis) &&
                               layout.window[axis] >= layout.shape[axis] &&
                               sampling.getTaps(axis - leading) <=
                                   layout.shape[axis];
                      });
}

int64_t Corners::getOffset(int64_t tap) const {
  int64_t offset = 0;
  for (int64_t axis : llvm::reverse(llvm::seq(sampling.getRank()))) {
    offset += tap % sampling.getTaps(axis) *
              storage.layout.strides[sampling.getLeading() + axis];
    tap /= sampling.getTaps(axis);
  }
  return offset;
}

static Value splat(KernelBuilder &b, int64_t number) {
  return b.splat(static_cast<double>(number), b.getI32Type());
}

/// Adds `unit` times each lane of `offsets` to that lane's address.
static void addOffsets(KernelContext &context, MutableArrayRef<Index> addresses,
                       const Index &offsets, int64_t unit) {
  KernelBuilder &b = context.b;
  IndexBuilder &indices = context.indices;
  if (offsets.terms.empty())
    return;
  int64_t last = indices.getRange(offsets).second;
  // The verifier does not see the test that has put them in range.
  Value lanes = arith::MinUIOp::create(
      b, indices.toVector(offsets, b.getI32Type()), splat(b, last));
  for (int64_t lane : llvm::seq(b.width)) {
    Value own = arith::IndexCastOp::create(
        b, b.getIndexType(), vector::ExtractOp::create(b, lanes, lane));
    addresses[lane] = addresses[lane] + indices.wrap(own, 0, last) * unit;
  }
}

/// Axes with no gap between them share one offset. The verifier knows only its
/// range, all of which must then belong to the grid.
SmallVector<Index> Corners::locate(const Footprint::Coordinates &coordinates) {
  KernelBuilder &b = context.b;
  const Layout &layout = storage.layout;
  Position corner(layout.shape.size());
  for (auto [own, index, extent] : llvm::zip(corner, item, layout.shape))
    own = context.indices.clamp(index, extent);
  SmallVector<Index> addresses(b.width);
  Index offsets;
  int64_t unit = 0, gapless = 0;
  for (int64_t axis : llvm::reverse(llvm::seq(sampling.getRank()))) {
    int64_t own = sampling.getLeading() + axis, stride = layout.strides[own];
    if (stride != gapless)
      addOffsets(context, addresses, std::exchange(offsets, {}),
                 std::exchange(unit, stride));
    gapless =
        stride * layout.window[own] * (own == layout.lanes ? layout.parts : 1);
    int64_t taps = sampling.getTaps(axis), last = layout.shape[own] - taps;
    Value first = arith::SubIOp::create(b, coordinates[axis].position,
                                        splat(b, taps - 1));
    if (coordinates[axis].varies)
      offsets =
          offsets + context.indices.wrap(first, 0, last) * (stride / unit);
    else
      corner[own] = clampPosition(context, first, last + 1);
  }
  addOffsets(context, addresses, offsets, unit);
  Index base = storage.getAddress(context.indices, corner);
  return llvm::map_to_vector(addresses,
                             [&](const Index &own) { return base + own; });
}

/// Those of `lanes` whose positions all lie in the span that each axis is
/// given.
Value Corners::test(const Footprint::Coordinates &coordinates, Value lanes,
                    function_ref<Span(int64_t)> getSpan) {
  KernelBuilder &b = context.b;
  for (int64_t axis : llvm::seq(sampling.getRank())) {
    Span span = getSpan(axis);
    Value offset = arith::SubIOp::create(b, coordinates[axis].position,
                                         splat(b, span.begin));
    lanes = context.math.both(
        lanes, arith::CmpIOp::create(b, arith::CmpIPredicate::ult, offset,
                                     splat(b, span.size())));
  }
  return lanes;
}

void Corners::ifTouching(const Footprint::Coordinates &coordinates,
                         Value exists, function_ref<void(Value)> body) {
  if (sampling.periodic)
    return body(exists);
  Value touching = test(coordinates, exists, [&](int64_t axis) {
    return Span{0, sampling.countPositions(axis)};
  });
  emitBranch(context,
             vector::ReductionOp::create(context.b, vector::CombiningKind::OR,
                                         touching),
             [&] { body(touching); }, {});
}

void Corners::branch(const Footprint::Coordinates &coordinates, Value exists,
                     function_ref<void()> inside,
                     function_ref<void(Value)> atEdge) {
  auto emitEdge = [&] { ifTouching(coordinates, exists, atEdge); };
  if (!isStrided())
    return emitEdge();
  Value within = test(coordinates, exists, [&](int64_t axis) {
    return Span{sampling.getTaps(axis) - 1, sampling.getGrid()[axis]};
  });
  emitBranch(context,
             vector::ReductionOp::create(context.b, vector::CombiningKind::AND,
                                         within),
             inside, emitEdge);
}
