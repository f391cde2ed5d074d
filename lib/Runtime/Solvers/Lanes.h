//===- Lanes.h - Moves small problems in and out of lanes -------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_LANES_H
#define CEL_LIB_RUNTIME_SOLVERS_LANES_H

#include "../Instance.h"

#include <optional>

namespace cel::runtime {

/// The variables of a program from --cel-extract-fit that are the model's own.
std::span<const int64_t> getWholeVariables(const Instance &fit);

/// Copies between a block, whose rows have a number for each lane, and an array
/// in which lane `l` has row `r` at `bases[l] + offsets[r]`. All are in bytes.
struct Rows {
  void gather(const void *array, std::span<const int64_t> bases,
              void *block) const;
  /// Only the first `bases.size()` of the block's `lanes`.
  void scatter(const void *block, size_t lanes, std::span<const int64_t> bases,
               void *array) const;
  /// How many rows of a block lie in the array as they do in the block: none,
  /// one at a time, or all.
  size_t countAdjacent(std::span<const int64_t> bases, size_t lanes) const;
  /// Whether a lane's rows are adjacent, given that offsets rise from 0.
  bool isRun() const {
    return offsets.back() == (std::ssize(offsets) - 1) * elementBytes;
  }

  std::vector<int64_t> offsets;
  /// In the array. A mask has one byte there, and is f32 in a block.
  int64_t elementBytes = 0;
};

/// Where each problem's share of a variable or a parameter lies.
struct Share {
  /// Reads the label `cel.lanes.MAP:NAME` of a block. `extents` are those of
  /// the problems' axes; the first variable, which has them all, sets them.
  static std::optional<Share> read(const Instance &fit, int64_t blockRow,
                                   int64_t lanes,
                                   std::vector<int64_t> &extents);

  void locate(std::span<const int64_t> problems,
              std::span<const int64_t> extents, std::span<int64_t> bases) const;

  /// Of the whole array, in the program's buffers.
  int64_t row = 0;
  Rows rows;
  /// In bytes, for each axis of the problems.
  std::vector<int64_t> strides;
  /// For each axis of the array, that of the problems as a digit, or a dot.
  std::string_view map;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_LANES_H
