//===- Slots.cpp - Lets short-lived values share slots --------------------===//

#include "Kernel.h"

using namespace standin;

namespace {
struct Lifetime {
  static constexpr uint32_t none = ~0u;

  uint32_t block = none, lastUse = 0;
  /// Set and used within one basic block, where no lane joins or leaves.
  bool isBrief = false;
};
} // namespace

static std::vector<Lifetime> findLifetimes(const Kernel &kernel) {
  std::vector<bool> startsBlock(kernel.code.size() + 1);
  for (uint32_t i = 0; i < kernel.code.size(); ++i) {
    const Instruction &instruction = kernel.code[i];
    // Lanes may arrive at a shuffle at different times, so it stands alone.
    if (instruction.isControl())
      startsBlock[i + 1] = true;
    if (instruction.kind > Instruction::Switch)
      startsBlock[i] = true;
    if (instruction.kind == Instruction::Branch)
      startsBlock[instruction.target] = true;
  }
  for (const auto &table : kernel.tables)
    for (uint32_t target : table)
      startsBlock[target] = true;

  std::vector<Lifetime> lifetimes(kernel.numSlots);
  for (uint32_t i = 0, block = 0; i < kernel.code.size(); ++i) {
    const Instruction &instruction = kernel.code[i];
    block += startsBlock[i];
    auto note = [&](Slot slot, bool defines) {
      Lifetime &lifetime = lifetimes[slot];
      bool isBrief = lifetime.block == Lifetime::none
                         ? defines && slot >= NumFixedSlots
                         : lifetime.isBrief && lifetime.block == block;
      lifetime = {block, i, isBrief};
    };
    note(instruction.guard, false);
    for (Slot source : instruction.sources)
      note(source, false);
    for (Slot result : instruction.results)
      note(result, !instruction.isGuarded);
  }
  return lifetimes;
}

void standin::shareSlots(Kernel &kernel) {
  std::vector<Lifetime> lifetimes = findLifetimes(kernel);
  std::vector<Slot> renamed(kernel.numSlots), spare, ended;
  kernel.numSlots = NumFixedSlots;
  auto rename = [&](Slot &slot) {
    if (slot < NumFixedSlots)
      return;
    if (!renamed[slot] && lifetimes[slot].isBrief && !spare.empty()) {
      renamed[slot] = spare.back();
      spare.pop_back();
    } else if (!renamed[slot]) {
      renamed[slot] = kernel.numSlots++;
    }
    slot = renamed[slot];
  };

  for (auto &[slot, value] : kernel.constants)
    rename(slot);
  for (Kernel::Parameter &parameter : kernel.parameters)
    for (Slot &slot : parameter.slots)
      rename(slot);
  for (uint32_t i = 0; i < kernel.code.size(); ++i) {
    Instruction &instruction = kernel.code[i];
    instruction.mayClobber =
        !instruction.isGuarded && lifetimes[instruction.results[0]].isBrief;
    auto visit = [&](Slot &slot) {
      Lifetime &lifetime = lifetimes[slot];
      rename(slot);
      if (lifetime.isBrief && lifetime.lastUse == i) {
        ended.push_back(slot);
        lifetime.lastUse = Lifetime::none;
      }
    };
    visit(instruction.guard);
    for (Slot &source : instruction.sources)
      visit(source);
    for (Slot &result : instruction.results)
      visit(result);
    spare.insert(spare.end(), ended.begin(), ended.end());
    ended.clear();
  }
}
