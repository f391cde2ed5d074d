//===- Transpose.cpp - Copies that change the lanes' axis -----------------===//

#include "Transpose.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::plan;

/// Transposes a square of vectors by shuffles that x86 has as one instruction
/// each: first within 128-bit groups, then among whole groups.
static void transpose(KernelBuilder &b, MutableArrayRef<Value> rows) {
  int64_t width = b.width;
  int64_t group = std::min<int64_t>(
      width, 128 / getElementTypeOrSelf(rows[0]).getIntOrFloatBitWidth());
  auto shuffle = [&](Value x, Value y, auto source) -> Value {
    return vector::ShuffleOp::create(
        b, x, y, llvm::map_to_vector(llvm::seq(width), source));
  };
  SmallVector<Value> next(width);
  for (int64_t done = 1; done < width; done *= 2) {
    for (int64_t row : llvm::seq(width)) {
      int64_t low = row % group, base = row - low;
      if (done < group) {
        int64_t pair = base + low / 2, half = low % 2 * group / 2;
        next[row] = shuffle(rows[pair], rows[pair + group / 2], [&](int64_t i) {
          return i % 2 * width + i / group * group + half + i % group / 2;
        });
      } else {
        int64_t pair = 2 * base % width + low, odd = 2 * base / width;
        next[row] = shuffle(rows[pair], rows[pair + group], [&](int64_t i) {
          return (i / group * 2 + odd) * group + i % group;
        });
      }
    }
    llvm::copy(next, rows.begin());
  }
}

static Value getSource(StageOp copy) {
  return (*copy.getOps<ReadOp>().begin()).getBuffer();
}

static Value getTarget(StageOp copy) {
  return (*copy.getOps<WriteOp>().begin()).getBuffer();
}

static bool hasChannels(StageOp copy, Value buffer, uint64_t channels,
                        uint64_t pixels) {
  return axisOrNone(channels) == getContiguousAxis(getShape(buffer)) &&
         axisOrNone(pixels) == getPixelAxis(buffer, getWidth(copy));
}

static bool partsChannels(StageOp copy) {
  return hasChannels(copy, getSource(copy), *copy.getLanes(),
                     *copy.getAcross());
}

bool plan::movesChannels(StageOp copy) {
  return partsChannels(copy) ||
         hasChannels(copy, getTarget(copy), *copy.getAcross(),
                     *copy.getLanes());
}

/// Element `source(lane)` of `vectors`, laid end to end, for each lane.
static Value pick(KernelBuilder &b, ArrayRef<Value> vectors,
                  function_ref<int64_t(int64_t)> source) {
  Value result = vectors.front();
  for (int64_t next : llvm::seq<int64_t>(1, std::ssize(vectors)))
    result = vector::ShuffleOp::create(
        b, result, vectors[next],
        llvm::map_to_vector(llvm::seq(b.width), [&](int64_t lane) {
          int64_t from = source(lane) / b.width, at = source(lane) % b.width;
          return from == next ? b.width + at : next == 1 ? at : lane;
        }));
  return result;
}

/// A vector of pixels is as many whole vectors of memory as each has scalars.
static void emitChannels(KernelContext &context, StageOp copy,
                         const Position &corner) {
  KernelBuilder &b = context.b;
  bool parts = partsChannels(copy);
  auto [pixels, channels] = std::minmax({*copy.getLanes(), *copy.getAcross()});
  Storage mixed = context.storage.at(parts ? getSource(copy) : getTarget(copy));
  const Storage &apart =
      context.storage.at(parts ? getTarget(copy) : getSource(copy));
  int64_t each = mixed.layout.parts, count = each * copy.getShape()[channels];
  SmallVector<int64_t> shape(copy.getShape().take_front(pixels + 1));
  shape.back() *= count;
  mixed.layout = Layout::ofArray(shape, mixed.layout.scalar);
  auto inMixed = [&](int64_t vector) {
    Position position(ArrayRef(corner).take_front(pixels + 1));
    position.back() =
        position.back() * count + vector * b.width + Index::lane();
    return position;
  };
  auto inApart = [&](int64_t channel) {
    Position position = corner;
    position[pixels] = position[pixels] + Index::lane();
    position[channels] = channel;
    return position;
  };

  SmallVector<Value> vectors;
  for (int64_t i : llvm::seq(count))
    vectors.push_back(context.math.orZero(
        parts ? context.memory.load(mixed, inMixed(i)).re
              : context.memory.load(apart, inApart(i / each))[i % each],
        (parts ? mixed : apart).layout.scalar));
  Lanes value;
  for (int64_t i : llvm::seq(count))
    if (parts) {
      value[i % each] =
          pick(b, vectors, [&](int64_t lane) { return lane * count + i; });
      if ((i + 1) % each == 0)
        context.memory.store(apart, inApart(i / each), value);
    } else {
      value.re = pick(b, vectors, [&](int64_t lane) {
        int64_t at = i * b.width + lane;
        return at % count * b.width + at / count;
      });
      context.memory.store(mixed, inMixed(i), value);
    }
}

void plan::emitTransposingCopy(KernelContext &context, StageOp stage,
                               const Position &corner) {
  if (movesChannels(stage))
    return emitChannels(context, stage, corner);
  KernelBuilder &b = context.b;
  const Storage &from = context.storage.at(getSource(stage));
  const Storage &to = context.storage.at(getTarget(stage));
  auto row = [&](uint64_t lanes, uint64_t rows, int64_t i) {
    Position position = corner;
    position[lanes] = position[lanes] + Index::lane();
    position[rows] = position[rows] + i;
    return position;
  };

  // One part at a time where layouts allow, so that a tile fits in registers.
  bool split = from.layout.partStride > 1 && to.layout.partStride > 1;
  for (int64_t round : llvm::seq(split ? to.layout.parts : 1)) {
    std::optional<int64_t> onlyPart;
    if (split)
      onlyPart = round;
    SmallVector<Lanes> tile;
    for (int64_t i : llvm::seq(b.width))
      tile.push_back(context.memory.load(
          from, row(*stage.getLanes(), *stage.getAcross(), i)));
    for (int64_t part : llvm::seq(to.layout.parts)) {
      if (onlyPart.value_or(part) != part)
        continue;
      auto rows = llvm::map_to_vector(tile, [&](Lanes value) {
        return context.math.orZero(value[part], from.layout.scalar);
      });
      transpose(b, rows);
      for (auto [value, transposed] : llvm::zip(tile, rows))
        value[part] = transposed;
    }
    // Rows past the end land on the last one, which is then written for good.
    int64_t extent = stage.getShape()[*stage.getLanes()];
    for (int64_t i : llvm::reverse(llvm::seq(std::min(b.width, extent))))
      context.memory.store(to, row(*stage.getAcross(), *stage.getLanes(), i),
                           tile[i], onlyPart);
  }
}
