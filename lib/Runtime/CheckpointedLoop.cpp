//===- CheckpointedLoop.cpp - One run of a time loop ----------------------===//

#include "CheckpointedLoop.h"

#include "cel/Runtime/Binomial.h"

using namespace cel::runtime;

/// Segments poll for interrupts themselves, but a step may call no segment.
static constexpr int64_t stepsPerPoll = 1024;

CheckpointedLoop::CheckpointedLoop(Player &player, const Block &step,
                                   Fields all)
    : player(player), step(step),
      operands(all.begin() + step.numStates, all.end()) {
  all.resize(step.numStates);
  kept.push_back({0, std::move(all)});
}

CelStatus CheckpointedLoop::takeStep(Checkpoint &now, const Fields &stacks) {
  const Schedule &schedule = player.schedule;
  const Register *kinds = schedule.registers + step.firstRegister;
  int64_t row = orient(now.taken++);
  if (now.taken % stepsPerPoll == 0)
    if (CelStatus status = player.checkInterrupt())
      return status;

  Fields &fields = now.states;
  for (const Field &input : std::span(operands).first(step.numInputs)) {
    if (!input.source) {
      fields.push_back(player.getRow(input, row, kinds[fields.size()].bytes));
      continue;
    }
    if (CelStatus status = input.source->seek(input.source->orient(row), {}))
      return status;
    fields.push_back(input.source->kept.back().states[input.state]);
  }
  fields.insert(fields.end(), operands.begin() + step.numInputs,
                operands.end());

  destinations.resize(stacks.size());
  for (size_t i = 0; i < stacks.size(); ++i)
    if (stacks[i].data)
      destinations[i] = player.getRow(
          stacks[i], row, kinds[schedule.integers[step.yields + i]].bytes);
  CelStatus status = player.play(step, fields, destinations);
  destinations.clear();
  fields.resize(step.numStates);
  return status;
}

void CheckpointedLoop::dropUnrecorded(Checkpoint &checkpoint) const {
  std::span outputs =
      std::span(player.schedule.integers + step.yields, step.numYields)
          .subspan(step.numStates);
  for (int64_t state = 0; state < step.numStates; ++state)
    if (std::ranges::find(outputs, state) == outputs.end())
      checkpoint.states[state] = {};
  checkpoint.partial = true;
}

CelStatus CheckpointedLoop::seek(int64_t taken, const Fields &stacks) {
  while (kept.back().taken > taken ||
         (kept.back().taken < taken && kept.back().partial))
    kept.pop_back();
  while (kept.back().taken < taken) {
    // The checkpoints left, including the one that this advance starts from.
    int64_t available = step.checkpoints - std::ssize(kept) + 1;
    Checkpoint now = kept.back();
    if (available == 0)
      kept.pop_back();
    // With a checkpoint for each step, a sweep back starts from none of them.
    else if (step.checkpoints >= step.steps && now.taken > 0)
      dropUnrecorded(kept.back());
    int64_t stop =
        available > 1 ? now.taken + findStride(taken + 1 - now.taken, available)
                      : taken;
    while (now.taken < stop)
      if (CelStatus status = takeStep(now, stacks))
        return status;
    kept.push_back(std::move(now));
  }
  return CEL_OK;
}

CelStatus CheckpointedLoop::runToEnd(const Fields &stacks, Fields &last) {
  if (step.converges) {
    Checkpoint now = std::move(kept.back());
    while (now.taken < step.steps) {
      double active = 0;
      if (CelStatus status = player.device.download(
              &active, now.states.back().data.get(), sizeof active))
        return status;
      if (active == 0)
        break;
      if (CelStatus status = takeStep(now, stacks))
        return status;
    }
    last = std::move(now.states);
    return CEL_OK;
  }
  if (step.steps > 0)
    if (CelStatus status = seek(step.steps - 1, stacks))
      return status;
  Checkpoint now = kept.back();
  if (step.checkpoints == 0)
    kept.clear();
  if (step.steps > 0)
    if (CelStatus status = takeStep(now, stacks))
      return status;
  last = std::move(now.states);
  return CEL_OK;
}
