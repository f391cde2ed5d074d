//===- Empty.cpp - Arrays for results -------------------------------------===//

#include "Native.h"
#include "cel/Runtime/Memory.h"

#include <algorithm>
#include <nanobind/ndarray.h>
#include <vector>

using namespace cel::python;
using namespace nb::literals;

namespace {
using Bytes = nb::ndarray<nb::numpy, uint8_t, nb::ndim<1>>;

struct Block {
  cel::runtime::Mapping memory;
  size_t bytes = 0;
};

/// Freed blocks, oldest first. Their pages are already backed, so a result that
/// reuses one takes no faults. The GIL guards it.
class Pool {
public:
  std::unique_ptr<Block> take(size_t bytes) {
    auto found = std::find_if(blocks.rbegin(), blocks.rend(), [&](auto &block) {
      return block->bytes == bytes;
    });
    if (found == blocks.rend())
      return nullptr;
    std::unique_ptr<Block> block = std::move(*found);
    blocks.erase(std::next(found).base());
    heldBytes -= bytes;
    return block;
  }

  void give(std::unique_ptr<Block> block) {
    if (block->bytes > maxBytes)
      return;
    while (blocks.size() == maxBlocks || heldBytes + block->bytes > maxBytes) {
      heldBytes -= blocks.front()->bytes;
      blocks.erase(blocks.begin());
    }
    heldBytes += block->bytes;
    blocks.push_back(std::move(block));
  }

private:
  static constexpr size_t maxBlocks = 8, maxBytes = size_t{512} << 20;
  std::vector<std::unique_ptr<Block>> blocks;
  size_t heldBytes = 0;
};
} // namespace

static Pool pool;

static Bytes allocateSmall(size_t bytes) {
  static constexpr std::align_val_t alignment{64};
  void *data = operator new(bytes, alignment);
  return Bytes(data, {bytes}, nb::capsule(data, [](void *owned) noexcept {
                 operator delete(owned, alignment);
               }));
}

static Bytes empty(size_t bytes) {
  if (bytes < 65536)
    return allocateSmall(bytes);
  std::unique_ptr<Block> block = pool.take(bytes);
  if (!block) {
    check(cel::runtime::checkFits(static_cast<double>(bytes), "an array"));
    block = std::make_unique<Block>();
    block->bytes = bytes;
    check(block->memory.allocate(bytes));
  }
  void *data = block->memory.data();
  return Bytes(data, {bytes},
               nb::capsule(block.release(), [](void *owned) noexcept {
                 pool.give(std::unique_ptr<Block>(static_cast<Block *>(owned)));
               }));
}

void cel::python::defineEmpty(nb::module_ &module) {
  module.def("empty", empty, "nbytes"_a);
}
