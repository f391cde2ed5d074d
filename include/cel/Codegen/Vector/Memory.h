//===- Memory.h - Vector loads and stores -----------------------*- C++ -*-===//
//
// Every access keeps itself inside its buffer: lanes that may fall outside are
// masked, and a whole vector that may is moved to the edge. The caller discards
// what such a load returns.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_CODEGEN_VECTOR_MEMORY_H
#define CEL_CODEGEN_VECTOR_MEMORY_H

#include "cel/Codegen/Vector/Arithmetic.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"

#include "cel/Codegen/Vector/Index.h"
#include "cel/Dialect/Plan/Analysis/Access.h"

namespace mlir::plan {

struct Storage {
  Value memref;
  Layout layout;

  /// Its stores bypass the cache.
  bool streamed = false;
  /// How much of the current strip of a packed buffer has been used.
  Value cursor = nullptr;
  /// Where in `memref` it starts.
  Index base = 0;

  /// Where the window along an axis starts, if it is just a tile.
  SmallVector<std::optional<Index>> origins = {};

  Index getAddress(IndexBuilder &indices, const Position &position) const;
};

struct Place {
  const Storage *storage;
  Index address;
};
using Places = std::vector<Place>;

class Memory {
public:
  Memory(KernelBuilder &b, IndexBuilder &indices)
      : b(b), indices(indices), math(b) {}

  /// Values have the precision of the storage; booleans are bytes.
  Lanes load(const Storage &storage, const Position &position);
  /// Stores both parts, or just `onlyPart` if parts are not interleaved.
  void store(const Storage &storage, const Position &position, Lanes value,
             std::optional<int64_t> onlyPart = std::nullopt);

  /// Room on the stack for `count` vectors. Its axes are the vector and the
  /// lane.
  Storage createScratch(int64_t count, Type scalar, int64_t parts);
  /// One vector of running sums, which starts at zero and lives in registers.
  Storage createTotal(Type scalar, int64_t parts);
  void addToTotal(const Storage &total, Lanes term);
  void setTotal(const Storage &total, Lanes value);
  Lanes loadTotal(const Storage &total);

  /// A strip of a packed buffer is read in the order in which it was written.
  void startStrip(const Storage &storage, const Position &position);
  Lanes loadPacked(const Storage &storage, Position position, Value mask);
  void storePacked(const Storage &storage, Position position, Value mask,
                   Lanes value);

  /// If set, gets the start of each vector that is loaded or stored.
  Places *log = nullptr;

private:
  enum class Pattern : uint8_t { Uniform, Contiguous, Interleaved, Scattered };
  struct Target {
    Pattern pattern;
    Index address;
    /// The lanes in bounds: the same for both parts, unless interleaved.
    Lanes masks;
  };
  Target locate(const Storage &storage, Position position);
  Value getVectorAddress(const Storage &storage, const Target &target,
                         int64_t part);
  Lanes advance(const Storage &storage, Position position, Value mask);
  Lanes shuffle(Lanes pair, bool interleave);

  KernelBuilder &b;
  IndexBuilder &indices;
  Arithmetic math;
};

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_MEMORY_H
