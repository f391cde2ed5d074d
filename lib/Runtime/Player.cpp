//===- Player.cpp - Runs a program that has time loops --------------------===//

#include "Player.h"

#include "CheckpointedLoop.h"
#include "cel/Runtime/Status.h"
#include "cel/Runtime/Transfers.h"

#include <algorithm>
#include <utility>

using namespace cel::runtime;

static bool isArgument(const Buffer &buffer) {
  return buffer.role == Role::Variable || buffer.role == Role::Parameter;
}

Player::Player(Instance &owner)
    : schedule(*owner.program.schedule), device(owner.device), owner(owner),
      pool(device), stamps(owner.program.numBuffers) {
  int64_t kernels = 0;
  for (const CelProgram *program :
       std::span(schedule.segments, schedule.numSegments)) {
    Segment &segment = segments.emplace_back(Segment{
        std::make_unique<Instance>(*program, device, /*isSegment=*/true),
        kernels,
        {}});
    kernels += program->numKernels;
    for (int64_t row = 0; row < program->numBuffers; ++row)
      if (isArgument(program->buffers[row]))
        segment.arguments.emplace_back(row, 0);
  }
  const Block &top = schedule.blocks[0];
  int64_t transfers = 0;
  for (const Action &action :
       std::span(schedule.actions + top.firstAction, top.numActions))
    if (action.kind == Action::Call) {
      Instance &instance = *segments[action.row].instance;
      instance.executor.firstTransfer = transfers;
      transfers += std::ssize(getTransfers(instance.program));
    }
}

CelStatus Player::allocate() {
  for (Segment &segment : segments)
    if (CelStatus status = segment.instance->allocate())
      return status;
  return CEL_OK;
}

double Player::getWorkingBytes() const {
  double bytes = pool.getBytes();
  for (const Segment &segment : segments)
    bytes += segment.instance->getWorkingBytes();
  return bytes;
}

CelStatus Player::checkInterrupt() {
  return owner.executor.interrupt.isRequested()
             ? fail(CEL_INTERRUPTED, "interrupted")
             : CEL_OK;
}

Field Player::getRow(const Field &stack, int64_t index, int64_t bytes) {
  return {{stack.data, stack.data.get() + index * bytes}, ++lastStamp, {}, 0};
}

CelStatus Player::claim(Field &result, int64_t bytes) {
  result.stamp = ++lastStamp;
  return result.data ? CEL_OK : pool.take(bytes, result.data);
}

CelStatus Player::claimUpdate(Field &result, const Field &old, int64_t bytes) {
  if (!result.data && old.data.use_count() == 1)
    result.data = old.data;
  if (CelStatus status = claim(result, bytes))
    return status;
  if (old.data == result.data)
    return CEL_OK;
  return device.copy(result.data.get(), old.data.get(), bytes);
}

CelStatus Player::call(Segment &segment, const Fields &operands,
                       std::span<Field> results, const Register *kinds) {
  Instance &instance = *segment.instance;
  arrays.clear();
  for (size_t i = 0; auto &[row, stamp] : segment.arguments) {
    const Buffer &buffer = instance.program.buffers[row];
    const Field &operand = operands[i++];
    if (buffer.role == Role::Variable)
      arrays.push_back(operand.data.get());
    else if (std::exchange(stamp, operand.stamp) != operand.stamp)
      if (CelStatus status =
              instance.bind(instance.program.strings + buffer.label,
                            operand.data.get(), buffer.bytes))
        return status;
  }
  if (CelStatus status = instance.attach(Role::Variable, arrays.data()))
    return status;

  arrays.clear();
  for (const Register *kind = kinds; Field &result : results) {
    if (CelStatus status =
            kind->updates == noOperand
                ? claim(result, kind->bytes)
                : claimUpdate(result, operands[kind->updates], kind->bytes))
      return status;
    arrays.push_back(result.data.get());
    ++kind;
  }
  if (CelStatus status = instance.attach(Role::Result, arrays.data()))
    return status;
  return instance.run(times ? times + segment.firstKernel : nullptr);
}

CelStatus Player::loop(const Block &step, Fields operands,
                       std::span<Field> results, const Register *kinds) {
  auto checkpointed =
      std::make_shared<CheckpointedLoop>(*this, step, std::move(operands));
  Fields stacks(results.size());
  for (size_t i = step.numStates; i < results.size(); ++i) {
    if (kinds[i].bytes == 0)
      results[i] = {{}, 0, checkpointed, schedule.integers[step.yields + i]};
    else if (CelStatus status = claim(results[i], kinds[i].bytes))
      return status;
    else
      stacks[i] = results[i];
  }
  Fields last;
  if (CelStatus status = checkpointed->runToEnd(stacks, last))
    return status;
  std::ranges::move(last, results.begin());
  return CEL_OK;
}

CelStatus Player::perform(const Action &action, Fields &operands,
                          std::span<Field> results, const Register *kinds) {
  if (action.kind == Action::Call)
    return call(segments[action.row], operands, results, kinds);
  if (action.kind == Action::Loop)
    return loop(schedule.blocks[action.row], std::move(operands), results,
                kinds);
  if (CelStatus status = claimUpdate(results[0], operands[0], kinds->bytes))
    return status;
  return device.addPatch(results[0].data.get(), operands[1].data.get(),
                         schedule.integers + action.row);
}

CelStatus Player::play(const Block &block, Fields &fields,
                       const Fields &destinations) {
  const Register *kinds = schedule.registers + block.firstRegister;
  std::span yields(schedule.integers + block.yields, block.numYields);
  Fields registers(block.numRegisters);
  for (size_t i = 0; i < destinations.size(); ++i)
    if (destinations[i].data && yields[i] >= std::ssize(fields))
      registers[yields[i]] = destinations[i];
  for (size_t i = 0; i < fields.size(); ++i)
    if (kinds[i].lastUse >= 0)
      registers[i] = std::move(fields[i]);

  for (int64_t index = 0; index < block.numActions; ++index) {
    const Action &action = schedule.actions[block.firstAction + index];
    std::span operands(schedule.integers + action.operands, action.numOperands);
    fields.clear();
    for (int64_t operand : operands)
      fields.push_back(registers[operand]);
    for (int64_t operand : operands)
      if (kinds[operand].lastUse == index)
        registers[operand] = {};
    auto results =
        std::span(registers).subspan(action.firstResult, action.numResults);
    const Register *resultKinds = kinds + action.firstResult;
    if (CelStatus status = perform(action, fields, results, resultKinds))
      return status;
    for (size_t i = 0; i < results.size(); ++i)
      if (resultKinds[i].lastUse == index)
        results[i] = {};
  }

  fields.clear();
  for (int64_t yield : yields)
    fields.push_back(registers[yield]);
  for (size_t i = 0; i < destinations.size(); ++i)
    if (destinations[i].data && destinations[i].data != fields[i].data)
      if (CelStatus status =
              device.copy(destinations[i].data.get(), fields[i].data.get(),
                          kinds[yields[i]].bytes))
        return status;
  return CEL_OK;
}

CelStatus Player::run(void *const *addresses, CelKernelTime *kernelTimes) {
  times = kernelTimes;
  for (Segment &segment : segments) {
    segment.instance->executor.follow(owner.executor);
    if (segment.instance->communicates)
      segment.instance->executor.transport = owner.executor.transport;
  }
  Fields arguments, results;
  for (int64_t row = 0; row < owner.program.numBuffers; ++row) {
    const Buffer &buffer = owner.program.buffers[row];
    if (buffer.role != Role::Parameter)
      touch(row);
    std::shared_ptr<std::byte> data(
        std::shared_ptr<void>(),
        buffer.bytes > 0 ? static_cast<std::byte *>(addresses[row]) : nullptr);
    (isArgument(buffer) ? arguments : results)
        .push_back({data, stamps[row], {}, 0});
  }
  return play(schedule.blocks[0], arguments, results);
}
