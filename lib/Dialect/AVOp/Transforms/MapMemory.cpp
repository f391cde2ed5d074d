//===- MapMemory.cpp - Places buffers in their arenas ---------------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::avop {
#define GEN_PASS_DEF_MAPMEMORYPASS
#include "cel/Dialect/AVOp/Transforms/AVOpPasses.h.inc"
} // namespace mlir::avop

using namespace mlir;
using namespace mlir::avop;

/// Buffers are padded to whole cache lines, so that no two share one. Large and
/// sparse buffers are padded to whole pages.
static constexpr int64_t lineBytes = 64;
static constexpr int64_t pageBytes = 4096;
/// An odd number of lines, so that neighbours start in different cache sets.
static constexpr int64_t staggerBytes = 17 * lineBytes;

namespace {
struct Slot {
  explicit Slot(BufferOp buffer) : buffer(buffer), role(buffer.getRole()) {
    int64_t bytes = buffer.getBytes();
    if (buffer.getSparse())
      size = llvm::alignTo(bytes, pageBytes);
    else if (bytes >= pageBytes)
      size = llvm::alignTo(bytes, pageBytes) + staggerBytes;
    else
      size = llvm::alignTo(bytes, lineBytes);
  }

  bool canShareWith(const Slot &other) const {
    if (role == Role::local)
      return !companions.contains(&other);
    return role == Role::temporary &&
           (lastUse < other.firstUse || other.lastUse < firstUse);
  }

  BufferOp buffer;
  Role role;
  int64_t size;
  int64_t offset = 0;
  int64_t firstUse = INT64_MAX;
  int64_t lastUse = -1;
  /// The local buffers that some operation uses together with this one.
  SmallPtrSet<const Slot *, 2> companions;
};

struct MapMemoryPass : avop::impl::MapMemoryPassBase<MapMemoryPass> {
  void runOnOperation() override;
};
} // namespace

/// First-fit decreasing: places each slot at the lowest offset from `end` where
/// it overlaps only slots that it can share with. Moves `end` past them all.
static LogicalResult place(MutableArrayRef<Slot *> slots, int64_t &end) {
  llvm::sort(slots, [](Slot *a, Slot *b) {
    return std::pair(-a->size, a) < std::pair(-b->size, b);
  });
  int64_t base = end;
  SmallVector<Slot *> byOffset;
  for (Slot *slot : slots) {
    slot->offset = base;
    for (Slot *other : byOffset) {
      if (other->offset >= slot->offset + slot->size)
        break;
      if (!slot->canShareWith(*other))
        slot->offset = std::max(slot->offset, other->offset + other->size);
    }
    end = std::max(end, slot->offset + slot->size);
    if (end > maxBytes)
      return slot->buffer.emitError("the buffers need over 2^56 bytes");
    slot->buffer.setOffset(slot->offset);
    byOffset.insert(llvm::partition_point(byOffset,
                                          [&](Slot *other) {
                                            return other->offset <=
                                                   slot->offset;
                                          }),
                    slot);
  }
  return success();
}

static void recordUses(ModuleOp module,
                       llvm::MapVector<StringAttr, Slot> &slots) {
  int64_t time = 0;
  for (StreamOp stream : module.getOps<StreamOp>())
    for (Operation &op : stream.getOps()) {
      SmallVector<Slot *> locals;
      for (BoxAttr box : getBoxes(&op)) {
        Slot &slot = slots.find(box.getBuffer().getAttr())->second;
        slot.firstUse = std::min(slot.firstUse, time);
        slot.lastUse = time;
        if (slot.role == Role::local)
          locals.push_back(&slot);
      }
      for (Slot *local : locals)
        local->companions.insert_range(locals);
      ++time;
    }
}

void MapMemoryPass::runOnOperation() {
  llvm::MapVector<StringAttr, Slot> slots;
  for (BufferOp buffer : getOperation().getOps<BufferOp>())
    slots.try_emplace(buffer.getSymNameAttr(), buffer);
  recordUses(getOperation(), slots);

  for (Role role : {Role::prepared, Role::temporary, Role::local}) {
    int64_t end = 0;
    SmallVector<Slot *> dense, sparse;
    for (Slot &slot : llvm::make_second_range(slots)) {
      if (slot.role != role)
        continue;
      if (std::optional<int64_t> offset = slot.buffer.getOffset())
        end = std::max(end, *offset + slot.size);
      else
        (slot.buffer.getSparse() ? sparse : dense).push_back(&slot);
    }
    if (failed(place(dense, end)))
      return signalPassFailure();
    end = llvm::alignTo(end, pageBytes);
    if (failed(place(sparse, end)))
      return signalPassFailure();
  }
}
