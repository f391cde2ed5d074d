//===- Memory.cpp - Vector loads and stores -------------------------------===//

#include "cel/Codegen/Vector/Memory.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

/// About one strip of a sparsely sampled buffer, in scalars.
static constexpr int64_t packedLookahead = 1024;

/// The place of `index` in a window that starts at `origin`, with no division.
static Index findInWindow(IndexBuilder &indices, const Index &index,
                          const Index &origin, int64_t window, int64_t width) {
  Index own = index - origin;
  if (!indices.isVarying(own))
    return indices.clamp(own, window);
  bool isAligned = indices.isLinear(own) && own.getLaneStep() == 1 &&
                   window % width == 0 && own.offset % width == 0 &&
                   llvm::all_of(own.atFirstLane().terms, [&](auto term) {
                     return term.second % width == 0;
                   });
  if (!isAligned)
    return indices.mod(index, window);
  return indices.clamp(indices.floorDiv(own, width), window / width) * width +
         Index::lane();
}

Index Storage::getAddress(IndexBuilder &indices,
                          const Position &position) const {
  Index address;
  for (auto [axis, whole, window] : llvm::enumerate(position, layout.window)) {
    Index index = whole;
    // A block's window has the halo in order, even where that wraps around.
    if (int64_t extent = layout.shape[axis]; window < extent && layout.banked)
      index = indices.clamp(
          indices.mod(indices.unwrap(whole, extent) - *origins[axis], extent),
          window);
    else if (window < extent)
      index = axis < origins.size() && origins[axis]
                  ? findInWindow(indices, whole, *origins[axis], window,
                                 layout.width)
                  : indices.mod(whole, window);
    if (layout.isBlocked(axis))
      address = address +
                indices.floorDiv(index, layout.width) * layout.strides[axis] +
                indices.mod(index, layout.width);
    else
      address = address + index * layout.strides[axis];
  }
  // Rows that follow one another need no division to be read as one.
  return base + indices.rejoin(address);
}

Memory::Target Memory::locate(const Storage &storage, Position position) {
  const Layout &layout = storage.layout;
  SmallVector<size_t> varying;
  for (auto [axis, index] : llvm::enumerate(position))
    if (indices.isVarying(index))
      varying.push_back(axis);
    else if (!layout.banked || layout.window[axis] == layout.shape[axis])
      index = indices.clamp(index, layout.shape[axis]);
  Target target{Pattern::Scattered, storage.getAddress(indices, position), {}};
  if (varying.empty()) {
    target.pattern = Pattern::Uniform;
    return target;
  }

  int64_t step =
      indices.isLinear(target.address) ? target.address.getLaneStep() : 0;
  const Index &along = position[varying.front()];
  if (step == 2 && layout.parts == 2 && layout.partStride == 1 &&
      varying.size() == 1 && along.getLaneStep() == 1) {
    target.pattern = Pattern::Interleaved;
    for (int64_t half : {0, 1})
      target.masks[half] = indices.testWithin(
          along.atFirstLane() * 2 + Index::lane() + half * b.width,
          2 * layout.shape[varying.front()]);
    return target;
  }
  if (step == 1)
    target.pattern = Pattern::Contiguous;
  for (size_t axis : varying)
    target.masks.im = target.masks.re = math.both(
        target.masks.re,
        indices.testWithin(position[axis], layout.getPaddedExtent(axis)));
  if (target.pattern == Pattern::Scattered) {
    // The verifier cannot follow every mask through the divisions of a layout.
    for (size_t axis : varying)
      if (Index &index = position[axis];
          !indices.isLinear(index) || index.getLaneStep() != 1)
        index = indices.clamp(index, layout.getPaddedExtent(axis));
    target.address = storage.getAddress(indices, position);
  }
  return target;
}

Value Memory::getVectorAddress(const Storage &storage, const Target &target,
                               int64_t part) {
  int64_t step = target.pattern == Pattern::Interleaved
                     ? b.width
                     : storage.layout.partStride;
  Index address = target.address.atFirstLane() + part * step;
  if (log && part == 0 && target.pattern != Pattern::Uniform)
    log->push_back({&storage, address});
  return indices.toScalar(address);
}

Lanes Memory::shuffle(Lanes pair, bool interleave) {
  Lanes result;
  for (int64_t half : {0, 1})
    result[half] = vector::ShuffleOp::create(
        b, pair.re, pair.im,
        llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
          return interleave ? lane % 2 * b.width + (half * b.width + lane) / 2
                            : 2 * lane + half;
        }));
  return result;
}

Lanes Memory::load(const Storage &storage, const Position &position) {
  const Layout &layout = storage.layout;
  for (auto [index, extent] : llvm::zip(position, layout.shape))
    if (indices.isOutside(index, extent))
      return {};
  Target target = locate(storage, position);
  VectorType type = b.vectorOf(layout.scalar);
  Lanes value;
  for (int64_t part : llvm::seq(layout.parts)) {
    Value mask = target.masks[part];
    if (target.pattern == Pattern::Scattered) {
      if (log && part == 0 && indices.isLinear(target.address) &&
          target.address.getLaneStep() == 2)
        log->push_back({&storage, target.address.atFirstLane()});
      value[part] = vector::GatherOp::create(
          b, type, storage.memref, b.index(part * layout.partStride),
          indices.toVector(target.address),
          mask ? mask : b.splat(-1, b.getI1Type()), b.splat(0, layout.scalar));
      continue;
    }
    Value address = getVectorAddress(storage, target, part);
    if (target.pattern == Pattern::Uniform)
      value[part] =
          b.broadcast(memref::LoadOp::create(b, storage.memref, address));
    else if (mask)
      value[part] = vector::MaskedLoadOp::create(
          b, type, storage.memref, address, mask, b.splat(0, layout.scalar));
    else
      value[part] = vector::LoadOp::create(b, type, storage.memref, address);
  }
  return target.pattern == Pattern::Interleaved ? shuffle(value, false) : value;
}

void Memory::store(const Storage &storage, const Position &position,
                   Lanes value, std::optional<int64_t> onlyPart) {
  const Layout &layout = storage.layout;
  Target target = locate(storage, position);
  for (int64_t part : llvm::seq(layout.parts))
    value[part] =
        math.orZero(math.convert(value[part], layout.scalar), layout.scalar);
  if (target.pattern == Pattern::Interleaved)
    value = shuffle(value, true);
  for (int64_t part : llvm::seq(layout.parts)) {
    Value mask = target.masks[part];
    if (onlyPart.value_or(part) != part)
      continue;
    if (target.pattern == Pattern::Scattered) {
      vector::ScatterOp::create(
          b, Type(), storage.memref, b.index(part * layout.partStride),
          indices.toVector(target.address),
          mask ? mask : b.splat(-1, b.getI1Type()), value[part]);
      continue;
    }
    Value address = getVectorAddress(storage, target, part);
    if (target.pattern == Pattern::Uniform)
      memref::StoreOp::create(b, vector::ExtractOp::create(b, value[part], 0),
                              storage.memref, address);
    else if (mask)
      vector::MaskedStoreOp::create(b, storage.memref, address, mask,
                                    value[part]);
    else
      vector::StoreOp::create(b, value[part], storage.memref, address,
                              storage.streamed);
  }
}

static Position getLanesOf(KernelBuilder &b) {
  return {0, b.width > 1 ? Index::lane() : 0};
}

Storage Memory::createScratch(int64_t count, Type scalar, int64_t parts) {
  Layout layout = Layout::ofStrip(count, b.width, scalar);
  layout.parts = parts;
  ImplicitLocOpBuilder entry = b.atEntry();
  return {memref::AllocaOp::create(entry, layout.getFlatType()), layout};
}

Storage Memory::createTotal(Type scalar, int64_t parts) {
  Storage total = createScratch(1, scalar, parts);
  store(total, getLanesOf(b), {});
  return total;
}

void Memory::addToTotal(const Storage &total, Lanes term) {
  Lanes before = loadTotal(total);
  setTotal(total, math.add(before, math.convert(term, total.layout.scalar)));
}

void Memory::setTotal(const Storage &total, Lanes value) {
  store(total, getLanesOf(b), value);
}

Lanes Memory::loadTotal(const Storage &total) {
  return load(total, getLanesOf(b));
}

void Memory::startStrip(const Storage &storage, const Position &position) {
  Value start = b.index(0);
  if (int64_t axis = storage.layout.chainedAxis; axis != noAxis) {
    Value first = arith::CmpIOp::create(
        b, arith::CmpIPredicate::eq,
        indices.toScalar(position[axis].atFirstLane()), start);
    start = arith::SelectOp::create(b, first, start,
                                    memref::LoadOp::create(b, storage.cursor));
  }
  memref::StoreOp::create(b, start, storage.cursor);
}

static Value toBits(KernelBuilder &b, Value mask) {
  Value bits = vector::BitCastOp::create(
      b, VectorType::get(1, b.getIntegerType(b.width)), mask);
  return vector::ExtractOp::create(b, bits, 0);
}

/// Only AVX-512 expands and compresses in one instruction.
static bool packsByTable(KernelBuilder &b, Type scalar) {
  constexpr int64_t maxLanes = 8;
  return b.width <= maxLanes && b.width * scalar.getIntOrFloatBitWidth() < 512;
}

/// Moves the first lanes of `x` to those in `mask`, or the other way round.
static Value permute(KernelBuilder &b, Value x, Value mask, bool expands) {
  SmallVector<double> sources(b.width << b.width);
  for (int64_t bits : llvm::seq(int64_t{1} << b.width))
    for (int64_t lane = 0, rank = 0; lane < b.width; ++lane)
      if (bits >> lane & 1) {
        sources[bits * b.width + (expands ? lane : rank)] =
            static_cast<double>(expands ? rank : lane);
        ++rank;
      }
  Value row = arith::MulIOp::create(
      b, arith::IndexCastUIOp::create(b, b.getIndexType(), toBits(b, mask)),
      b.index(b.width));
  Value order = vector::LoadOp::create(b, b.vectorOf(b.getI32Type()),
                                       b.table(b.getI32Type(), sources), row);
  // LLVM makes one variable shuffle of this.
  auto lanes =
      llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) -> Value {
        Value source = arith::IndexCastUIOp::create(
            b, b.getIndexType(), vector::ExtractOp::create(b, order, lane));
        return vector::ExtractOp::create(b, x, OpFoldResult(source));
      });
  return vector::FromElementsOp::create(b, x.getType(), lanes);
}

/// Claims room for the lanes in `mask`, and returns the address of each part.
Lanes Memory::advance(const Storage &storage, Position position, Value mask) {
  const Layout &layout = storage.layout;
  position[layout.packedAxis] = 0;
  if (layout.chainedAxis != noAxis)
    position[layout.chainedAxis] = 0;
  Index strip = storage.getAddress(indices, position).atFirstLane();

  Value count = arith::IndexCastUIOp::create(
      b, b.getIndexType(), math::CtPopOp::create(b, toBits(b, mask)));
  Value used = memref::LoadOp::create(b, storage.cursor);
  // The cursor never passes `last`, but the verifier must be able to see that.
  int64_t lanes = layout.chainedAxis == noAxis
                      ? b.width
                      : layout.getPaddedExtent(layout.chainedAxis);
  int64_t last =
      (layout.shape[layout.packedAxis] * lanes - b.width) * layout.parts;
  Value next = arith::MinUIOp::create(b, used, b.index(last));
  Lanes addresses;
  for (int64_t part : llvm::seq(layout.parts)) {
    Index address = strip + indices.wrap(next, 0, layout.getBytes());
    if (part == 0 && layout.chainedAxis != noAxis)
      memref::PrefetchOp::create(
          b, storage.memref, indices.toScalar(address + packedLookahead),
          /*isWrite=*/false, /*localityHint=*/2, /*isDataCache=*/true);
    addresses[part] = indices.toScalar(address);
    next = arith::AddIOp::create(b, next, count);
    used = arith::AddIOp::create(b, used, count);
  }
  memref::StoreOp::create(b, used, storage.cursor);
  return addresses;
}

Lanes Memory::loadPacked(const Storage &storage, Position position,
                         Value mask) {
  Lanes addresses = advance(storage, std::move(position), mask), value;
  Type scalar = storage.layout.scalar;
  for (int64_t part : llvm::seq(storage.layout.parts))
    value[part] =
        packsByTable(b, scalar)
            ? permute(b,
                      vector::LoadOp::create(b, b.vectorOf(scalar),
                                             storage.memref, addresses[part]),
                      mask, /*expands=*/true)
            : vector::ExpandLoadOp::create(b, b.vectorOf(scalar),
                                           storage.memref, addresses[part],
                                           mask, b.splat(0, scalar));
  // The other lanes do not count, as the mask drops all that is made of them.
  return value;
}

void Memory::storePacked(const Storage &storage, Position position, Value mask,
                         Lanes value) {
  Lanes addresses = advance(storage, std::move(position), mask);
  Type scalar = storage.layout.scalar;
  for (int64_t part : llvm::seq(storage.layout.parts)) {
    Value x = math.orZero(value[part], scalar);
    // The next store overwrites what a whole vector puts past its own lanes.
    if (packsByTable(b, scalar))
      vector::StoreOp::create(b, permute(b, x, mask, /*expands=*/false),
                              storage.memref, addresses[part]);
    else
      vector::CompressStoreOp::create(b, storage.memref, addresses[part], mask,
                                      x, IntegerAttr());
  }
}
