//===- Prefetch.cpp - Fetching large buffers ahead of their use -----------===//

#include "cel/Codegen/Vector/Prefetch.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace mlir::plan;

/// How far a loop gets during one trip to memory.
static constexpr int64_t aheadBytes = 2048;
/// A stencil's tap finds in the cache what one this far ahead of it brought.
static constexpr int64_t reuseBytes = 256 << 10;

void plan::prefetch(KernelContext &context, ArrayRef<Place> lines) {
  for (const Place &line : lines)
    memref::PrefetchOp::create(context.b, line.storage->memref,
                               context.indices.toScalar(line.address),
                               /*isWrite=*/false, /*localityHint=*/2,
                               /*isDataCache=*/true);
}

static void appendParts(Places &lines, const Place &first, int64_t width) {
  const Layout &layout = first.storage->layout;
  for (int64_t part : llvm::seq(layout.parts))
    lines.push_back(
        {first.storage,
         first.address + part * std::max(layout.partStride, width)});
}

Places plan::findLines(KernelContext &context, const Access &access,
                       const Position &position) {
  // A read of every second or third element is one of several that take all.
  constexpr int64_t maxStride = 4;
  int64_t lanes = axisOrNone(access.getStage().getLanes());
  std::vector<Position> guesses(1);
  for (auto [use, extent] : llvm::zip(access.map, getShape(access.buffer))) {
    Index own = use.axis == noAxis ? 0 : position[use.axis].atFirstLane();
    int64_t stride = 1;
    if (use.kind == AxisUse::Scattered && use.axis != noAxis &&
        use.axis != lanes && guesses.size() == 1)
      stride = std::clamp<int64_t>(
          extent / access.getStage().getShape()[use.axis], 1, maxStride);
    guesses.resize(guesses.size() * stride, guesses.front());
    for (auto [number, guess] : llvm::enumerate(guesses))
      guess.push_back(own * stride + static_cast<int64_t>(number) % stride);
  }
  const Storage &storage = context.storage.at(access.buffer);
  Places lines;
  for (const Position &guess : guesses)
    appendParts(lines, {&storage, storage.getAddress(context.indices, guess)},
                context.b.width);
  return lines;
}

int64_t plan::getLead(const Layout &layout, int64_t elements, int64_t rowAxis) {
  int64_t lead = aheadBytes / layout.getScalarBytes();
  int64_t run = elements * layout.parts;
  // What follows a short run in memory may not be what the loop visits next.
  if (run > lead || rowAxis == noAxis || layout.getStride(rowAxis) <= 2 * run)
    return lead;
  return llvm::divideCeilSigned(lead, run) * layout.getStride(rowAxis);
}

Places plan::findLinesAhead(KernelContext &context, Places touched,
                            const DenseMap<const Storage *, int64_t> &leads) {
  std::erase_if(touched, [&](const Place &place) {
    return !leads.contains(place.storage);
  });
  std::ranges::sort(touched, std::greater(),
                    [](const Place &place) { return place.address.offset; });
  Places lines;
  for (auto [index, place] : llvm::enumerate(touched)) {
    int64_t unit = place.storage->layout.getScalarBytes();
    if (llvm::none_of(ArrayRef(touched).take_front(index), [&](auto &leader) {
          return leader.storage == place.storage &&
                 leader.address.terms == place.address.terms &&
                 (leader.address.offset - place.address.offset) * unit <=
                     reuseBytes;
        }))
      appendParts(lines,
                  {place.storage, place.address + leads.at(place.storage)},
                  context.b.width);
  }
  return lines;
}
