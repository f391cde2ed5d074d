//===- Lanes.cpp - Moves small problems in and out of lanes ---------------===//

#include "Lanes.h"

#include <algorithm>
#include <cstring>
#include <utility>

using namespace cel::runtime;

static constexpr std::string_view prefix = "cel.lanes.";

static std::string_view getLabel(const Instance &instance, int64_t row) {
  return instance.program.strings + instance.program.buffers[row].label;
}

std::span<const int64_t> cel::runtime::getWholeVariables(const Instance &fit) {
  auto rows = fit.getRows(Role::Variable);
  return {rows.begin(), std::ranges::find_if(rows, [&](int64_t row) {
            return getLabel(fit, row).starts_with(prefix);
          })};
}

template <typename From, typename To = From>
static void gatherAs(const void *array, std::span<const int64_t> bases,
                     std::span<const int64_t> offsets, void *block) {
  auto *to = static_cast<To *>(block);
  for (int64_t offset : offsets) {
    const std::byte *row = static_cast<const std::byte *>(array) + offset;
#pragma GCC unroll 4
    for (int64_t base : bases) {
      From element;
      std::memcpy(&element, row + base, sizeof element);
      *to++ = element;
    }
  }
}

/// For lanes whose rows are adjacent words: reads each lane's run in order, and
/// transposes tiles of 4 x 4. The last tile of rows overlaps the one before.
static void gatherRuns(const std::byte *array, std::span<const int64_t> bases,
                       size_t rows, uint32_t *block) {
  using Four = uint32_t __attribute__((vector_size(16)));
  auto zip = [](const std::array<Four, 4> &v) {
    return std::array<Four, 4>{__builtin_shufflevector(v[0], v[2], 0, 4, 1, 5),
                               __builtin_shufflevector(v[0], v[2], 2, 6, 3, 7),
                               __builtin_shufflevector(v[1], v[3], 0, 4, 1, 5),
                               __builtin_shufflevector(v[1], v[3], 2, 6, 3, 7)};
  };
  // The hardware does not see one stream in these reads.
  constexpr size_t prefetchBytes = 4096;
  size_t lanes = bases.size();
  for (size_t lane = 0; lane < lanes; lane += 4) {
    std::array<const std::byte *, 4> runs;
    for (size_t i = 0; i < 4; ++i)
      runs[i] = array + bases[lane + i];
    for (size_t next = 0; next < rows; next += 4) {
      __builtin_prefetch(runs[0] + prefetchBytes + next * sizeof(Four));
      size_t row = std::min(next, rows - 4);
      std::array<Four, 4> tile;
      for (size_t i = 0; i < 4; ++i)
        std::memcpy(&tile[i], runs[i] + 4 * row, sizeof(Four));
      tile = zip(zip(tile));
      for (size_t i = 0; i < 4; ++i)
        std::memcpy(block + (row + i) * lanes + lane, &tile[i], sizeof(Four));
    }
  }
}

size_t Rows::countAdjacent(std::span<const int64_t> bases, size_t lanes) const {
  auto rowBytes = static_cast<int64_t>(lanes) * elementBytes;
  auto areApart = [&](int64_t a, int64_t b) { return b != a + elementBytes; };
  if (elementBytes == 1 || bases.size() < lanes ||
      std::ranges::adjacent_find(bases, areApart) != bases.end())
    return 0;
  return offsets.back() == (std::ssize(offsets) - 1) * rowBytes ? offsets.size()
                                                                : 1;
}

void Rows::gather(const void *array, std::span<const int64_t> bases,
                  void *block) const {
  if (size_t rows = countAdjacent(bases, bases.size())) {
    size_t rowBytes = bases.size() * elementBytes;
    for (size_t row = 0; row < offsets.size(); row += rows)
      std::memcpy(static_cast<std::byte *>(block) + row * rowBytes,
                  static_cast<const std::byte *>(array) + bases[0] +
                      offsets[row],
                  rows * rowBytes);
    return;
  }
  if (elementBytes == 4 && isRun() && offsets.size() >= 4 &&
      bases.size() % 4 == 0)
    return gatherRuns(static_cast<const std::byte *>(array), bases,
                      offsets.size(), static_cast<uint32_t *>(block));
  auto *copy = elementBytes == 1   ? gatherAs<uint8_t, float>
               : elementBytes == 4 ? gatherAs<uint32_t>
               : elementBytes == 8 ? gatherAs<uint64_t>
                                   : gatherAs<std::array<uint64_t, 2>>;
  copy(array, bases, offsets, block);
}

template <size_t Bytes>
static void scatterAs(const std::byte *from, size_t lanes,
                      std::span<const int64_t> bases,
                      std::span<const int64_t> offsets, std::byte *array) {
  for (int64_t base : bases) {
    const std::byte *next = std::exchange(from, from + Bytes);
#pragma GCC unroll 4
    for (int64_t offset : offsets)
      std::memcpy(array + base + offset,
                  std::exchange(next, next + lanes * Bytes), Bytes);
  }
}

void Rows::scatter(const void *block, size_t lanes,
                   std::span<const int64_t> bases, void *array) const {
  const auto *from = static_cast<const std::byte *>(block);
  auto *to = static_cast<std::byte *>(array);
  size_t rows = countAdjacent(bases, lanes), rowBytes = lanes * elementBytes;
  if (rows == 0)
    return (elementBytes == 4 ? scatterAs<4> : scatterAs<8>)(from, lanes, bases,
                                                             offsets, to);
  for (size_t row = 0; row < offsets.size(); row += rows)
    std::memcpy(to + bases[0] + offsets[row], from + row * rowBytes,
                rows * rowBytes);
}

std::optional<Share> Share::read(const Instance &fit, int64_t blockRow,
                                 int64_t lanes, std::vector<int64_t> &extents) {
  std::string_view label = getLabel(fit, blockRow);
  size_t colon = label.find(':');
  if (!label.starts_with(prefix) || colon == label.npos)
    return std::nullopt;
  std::string_view map = label.substr(prefix.size(), colon - prefix.size());
  Share share{-1, {}, {}, map};
  for (auto rows : {getWholeVariables(fit), fit.getRows(Role::Parameter)})
    for (int64_t row : rows)
      if (getLabel(fit, row) == label.substr(colon + 1))
        share.row = row;
  if (share.row < 0 || fit.program.buffers[share.row].rank != std::ssize(map))
    return std::nullopt;

  const Buffer &whole = fit.program.buffers[share.row];
  const int64_t *shape = fit.program.integers + whole.shape;
  if (share.row == fit.getRows(Role::Variable).front()) {
    extents.clear();
    for (size_t axis = 0; axis < map.size(); ++axis)
      if (map[axis] != '.')
        extents.push_back(shape[axis]);
  }
  share.strides.resize(extents.size());
  std::vector<int64_t> &offsets = share.rows.offsets = {0};
  auto addInnerAxis = [&](int64_t extent, int64_t stride) {
    std::vector<int64_t> outer = std::exchange(offsets, {});
    for (int64_t offset : outer)
      for (int64_t i = 0; i < extent; ++i)
        offsets.push_back(offset + i * stride);
  };
  int64_t stride = whole.bytes;
  for (size_t axis = 0; axis < map.size(); ++axis) {
    stride /= shape[axis];
    auto own = static_cast<size_t>(map[axis] - '0');
    if (map[axis] == '.')
      addInnerAxis(shape[axis], stride);
    else if (own < extents.size() && extents[own] == shape[axis])
      share.strides[own] += stride;
    else
      return std::nullopt;
  }
  // The parts of a complex variable are unknowns of their own.
  if (int64_t part = getScalarBytes(whole.type); whole.role == Role::Variable)
    addInnerAxis(std::exchange(stride, part) / part, part);
  share.rows.elementBytes = stride;
  if (fit.program.buffers[blockRow].bytes !=
      std::ssize(offsets) * lanes * std::max<int64_t>(stride, sizeof(float)))
    return std::nullopt;
  return share;
}

void Share::locate(std::span<const int64_t> problems,
                   std::span<const int64_t> extents,
                   std::span<int64_t> bases) const {
  for (size_t lane = 0; int64_t problem : problems) {
    int64_t base = 0;
    for (size_t axis = extents.size(); axis-- > 1; problem /= extents[axis])
      base += problem % extents[axis] * strides[axis];
    bases[lane++] = extents.empty() ? 0 : base + problem * strides[0];
  }
}
