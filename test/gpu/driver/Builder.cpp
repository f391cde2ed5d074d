//===- Builder.cpp - Builds a kernel from statements ----------------------===//

#include "Builder.h"

#include "Lanes.h"

#include <algorithm>
#include <span>

using namespace standin;

Slot Operand::slot() const {
  require(parts.size() == 1 && !parts[0].isParameter && !offset,
          Code::InvalidPTX, "expected a register or a constant");
  return parts[0].slot;
}

static std::vector<Slot> slotsOf(std::span<const Operand> operands) {
  std::vector<Slot> slots;
  for (const Operand &operand : operands)
    slots.push_back(operand.slot());
  return slots;
}

static void expectOperands(const Mnemonic &name, size_t found, size_t wanted) {
  if (found != wanted)
    refuse("an unsupported number of operands for", name.text);
}

Slot Builder::allocate(Word count) {
  require(count < (1 << 24), Code::InvalidPTX, "too many registers");
  kernel.numSlots += count;
  return kernel.numSlots - count;
}

Slot Builder::constant(Word value) {
  auto [place, isNew] = constants.try_emplace(value, kernel.numSlots);
  if (isNew)
    kernel.constants.emplace_back(allocate(), value);
  return place->second;
}

Instruction &Builder::append(Instruction::Kind kind) {
  Instruction &instruction = kernel.code.emplace_back(statement);
  instruction.kind = kind;
  return instruction;
}

Slot Builder::compute(std::string_view mnemonic, std::vector<Slot> sources,
                      std::optional<Slot> result) {
  const Operation &operation = findOperation(mnemonic);
  if (sources.size() != operation.numSources)
    refuse("an unsupported number of operands for", mnemonic);
  if (operation.variant)
    sources.push_back(constant(*operation.variant));
  Instruction &instruction = append(Instruction::Compute);
  instruction.function = operation.function;
  instruction.rounding = operation.rounding;
  std::ranges::copy(sources, instruction.sources.begin());
  return instruction.results[0] = result ? *result : allocate();
}

Slot Builder::extract(Slot whole, Word start, Type type,
                      std::optional<Slot> result) {
  if (start + type.bits == 64)
    return compute(type.kind == 's' ? "shr.s64" : "shr.u64",
                   {whole, constant(start)}, result);
  if (!start && type.bits == 32 && type.kind != 's')
    return compute("cvt.u64.u32", {whole}, result);
  return compute(type.kind == 's' ? "bfe.s64" : "bfe.u64",
                 {whole, constant(start), constant(type.bits)}, result);
}

Slot Builder::insert(Slot part, Slot whole, Word start, Word bits,
                     std::optional<Slot> result) {
  return compute("bfi.b64", {part, whole, constant(start), constant(bits)},
                 result);
}

void Builder::buildParameterAccess(bool isLoad, Type type,
                                   const Operand &address,
                                   const Operand &values) {
  const Symbol &parameter = address.parts[0];
  Word start = 8 * address.offset;
  for (const Symbol &value : values.parts) {
    require(parameter.isParameter && start % type.bits == 0 &&
                start / 64 < parameter.count,
            Code::InvalidPTX, "an access that is not within a named parameter");
    Slot word = parameter.slot + start / 64;
    if (isLoad)
      extract(word, start % 64, type, value.slot);
    else
      insert(value.slot, word, start % 64, type.bits, word);
    start += type.bits;
  }
}

void Builder::buildAccess(Mnemonic &name, Operands operands) {
  expectOperands(name, operands.size(), 2);
  bool isLoad = name.op == "ld";
  const Operand &address = operands[isLoad], &values = operands[!isLoad];
  Type type = name.takeType();
  unsigned count = name.take("v2") ? 2 : name.take("v4") ? 4 : 1;
  expectOperands(name, values.parts.size(), count);
  if (type.kind == 'p' || count * type.bits > 128)
    name.refuse();
  if (name.take("param"))
    return buildParameterAccess(isLoad, type, address, values);

  // Every access is made where it is written, so this changes nothing.
  name.take("volatile");
  Instruction &access = append(isLoad ? Instruction::Load : Instruction::Store);
  access.space = name.takeSpace();
  access.access = !isLoad           ? Access::Write
                  : name.take("nc") ? Access::ReadNonCoherent
                                    : Access::Read;
  access.size = type.bits / 8;
  access.count = count;
  access.isSigned = type.kind == 's';
  access.hasShortAddress = address.parts[0].bits == 32;
  access.offset = address.offset;
  access.sources[0] = address.parts[0].slot;
  for (unsigned i = 0; i < count; ++i)
    (isLoad ? access.results[i] : access.sources[i + 1]) = values.parts[i].slot;
}

void Builder::buildAddressConversion(Mnemonic &name, Operands operands) {
  expectOperands(name, operands.size(), 2);
  if (name.takeType().bits != 64)
    name.refuse();
  compute(name.take("to") ? "sub.u64" : "add.u64",
          {operands[1].slot(), constant(windowOf(name.takeSpace()))},
          operands[0].slot());
}

void Builder::buildPacking(Mnemonic &name, Operands operands) {
  bool packs = operands[1].parts.size() > 1;
  const std::vector<Symbol> &parts = operands[packs].parts;
  Slot whole = operands[!packs].slot(), packed = parts[0].slot;
  Type type{'u', unsigned(name.takeType().bits / parts.size())};
  for (size_t i = packs; i < parts.size(); ++i)
    if (packs)
      packed = insert(parts[i].slot, packed, i * type.bits, type.bits, whole);
    else
      extract(whole, i * type.bits, type, parts[i].slot);
}

/// An operation on both halves of its registers, such as `add.s16x2`.
void Builder::buildPairwise(Mnemonic &name, Operands operands) {
  std::string_view scalar = name.text.substr(0, name.text.size() - 2);
  auto type = Type::parse(scalar.substr(scalar.rfind('.') + 1));
  if (!type || operands.empty())
    name.refuse();
  Slot halves[2];
  for (unsigned i = 0; i < 2; ++i) {
    std::vector<Slot> sources = slotsOf(std::span(operands).subspan(1));
    for (Slot &source : sources)
      source = extract(source, i * type->bits, *type);
    halves[i] = compute(scalar, sources);
  }
  insert(halves[1], halves[0], type->bits, type->bits, operands[0].slot());
}

void Builder::buildCarry(Mnemonic &name, Operands operands) {
  expectOperands(name, operands.size(), 3);
  bool adds = name.op.starts_with("add");
  const char *step = adds ? "add.u64" : "sub.u64";
  const char *less = name.takeType().bits == 64 ? "setp.lt.u64" : "setp.lt.u32";
  Slot a = operands[1].slot(), b = operands[2].slot();
  Slot partial = compute(step, {a, b});
  Slot total = compute(step, {partial, name.op.ends_with('c') ? Carry : Zero});
  if (name.take("cc")) {
    auto wraps = [&](Slot before, Slot after) {
      return compute(less, {adds ? after : before, adds ? before : after});
    };
    compute("or.pred", {wraps(a, partial), wraps(partial, total)}, Carry);
  }
  compute("mov.b64", {total}, operands[0].slot());
}

void Builder::buildBarrier(Mnemonic &name, Operands operands) {
  name.take("cta");
  name.take("aligned");
  if (!name.take("sync"))
    name.refuse();
  expectOperands(name, operands.size(), 1);
  append(name.take("warp") ? Instruction::WarpBarrier : Instruction::Barrier)
      .sources[0] = operands[0].slot();
}

void Builder::buildShuffle(Mnemonic &name, Operands operands) {
  if (!name.take("sync") || !name.take("b32"))
    name.refuse();
  expectOperands(name, operands.size(), 5);
  Instruction &shuffle =
      append(name.take("up")     ? Instruction::ShuffleUp
             : name.take("down") ? Instruction::ShuffleDown
             : name.take("bfly") ? Instruction::ShuffleButterfly
                                 : Instruction::ShuffleIndex);
  name.take("idx");
  shuffle.results[0] = operands[0].parts[0].slot;
  if (operands[0].parts.size() > 1)
    shuffle.results[1] = operands[0].parts[1].slot;
  // The mask of lanes comes first, as for a warp's barrier.
  shuffle.sources = {operands[4].slot(), operands[1].slot(), operands[2].slot(),
                     operands[3].slot()};
}

void Builder::build(Mnemonic name, Operands operands) {
  std::string_view op = name.op;
  if (op == "ld" || op == "st") {
    buildAccess(name, operands);
  } else if (op == "cvta") {
    buildAddressConversion(name, operands);
  } else if (op == "bar" || op == "barrier") {
    buildBarrier(name, operands);
  } else if (op == "shfl") {
    buildShuffle(name, operands);
  } else if (op == "exit" || op == "trap") {
    append(op == "exit" ? Instruction::Exit : Instruction::Trap);
  } else if (op == "addc" || op == "subc" || name.text.starts_with("add.cc") ||
             name.text.starts_with("sub.cc")) {
    buildCarry(name, operands);
  } else if (op == "mov" && operands.size() == 2 &&
             operands[0].parts.size() != operands[1].parts.size()) {
    buildPacking(name, operands);
  } else if (name.text.ends_with("x2")) {
    return buildPairwise(name, operands);
  } else {
    expectOperands(name, operands.size(),
                   findOperation(name.text).numSources + 1);
    if (op == "div" || op == "rem")
      if (Type type = name.takeType(); type.kind != 'f') {
        Instruction &check = append(Instruction::CheckDivisor);
        check.sources[0] = operands[2].slot();
        check.size = type.bits / 8;
      }
    compute(name.text, slotsOf(std::span(operands).subspan(1)),
            operands[0].slot());
    return;
  }
  name.finish();
}
