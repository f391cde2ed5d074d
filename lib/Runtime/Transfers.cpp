//===- Transfers.cpp - Checks that the ranks' messages agree --------------===//

#include "cel/Runtime/Transfers.h"
#include "cel/Runtime/Schedule.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <unordered_map>
#include <utility>

using namespace cel::runtime;

Transfers cel::runtime::getTransfers(const CelProgram &program) {
  Transfers transfers;
  if (const Schedule *schedule = program.schedule) {
    const Block &top = schedule->blocks[0];
    for (const Action &action :
         std::span(schedule->actions + top.firstAction, top.numActions)) {
      if (action.kind != Action::Call)
        continue;
      int64_t first = std::ssize(transfers);
      for (Transfer transfer : getTransfers(*schedule->segments[action.row])) {
        transfer.number += first;
        transfers.push_back(transfer);
      }
    }
  }
  for (const Stream &stream : std::span(program.streams, program.numStreams))
    for (const Op &op : std::span(program.ops + stream.firstOp, stream.numOps))
      if (op.kernel == transferKernel)
        std::memcpy(&transfers.emplace_back(), program.integers + op.indices,
                    sizeof(Transfer));
  return transfers;
}

namespace {
/// Transfers that complete together: a send and its receive, or one all-reduce
/// on every rank.
struct Meeting {
  const Transfer *first;
  /// How many of its transfers have not been found, and have not started.
  size_t unmatched, absent;
  std::array<bool, 2> hasEnd = {};
  std::vector<size_t> waiting = {};
};

/// The sender, receiver and tag, or else -1, -1 and an all-reduce's ordinal.
using Key = std::array<int64_t, 3>;
struct KeyHash {
  size_t operator()(const Key &key) const {
    return std::hash<std::string_view>()(
        {reinterpret_cast<const char *>(&key), sizeof key});
  }
};

class Matcher {
public:
  explicit Matcher(std::span<const Transfers> ranks)
      : ranks(ranks), meetingsOf(ranks.size()) {}

  std::optional<TransferFault> match();
  std::optional<TransferFault> play();

private:
  std::string join(size_t rank, size_t position, int64_t &allReduces);

  std::span<const Transfers> ranks;
  std::unordered_map<Key, Meeting, KeyHash> meetings;
  /// For each transfer of each rank.
  std::vector<std::vector<Meeting *>> meetingsOf;
};
} // namespace

static int64_t getBytes(const Transfer &transfer) {
  return transfer.rows * transfer.rowBytes;
}

static std::string describe(const Transfer &transfer) {
  if (transfer.kind == Transfer::AllReduce)
    return "the all-reduce";
  return (transfer.kind == Transfer::Send ? "the send to rank "
                                          : "the signal from rank ") +
         std::to_string(transfer.peer) + " with tag " +
         std::to_string(transfer.tag);
}

/// Adds a transfer to its meeting. Returns an error message, or an empty
/// string.
std::string Matcher::join(size_t rank, size_t position, int64_t &allReduces) {
  const Transfer &transfer = ranks[rank][position];
  if (transfer.kind == Transfer::Wait) {
    if (static_cast<size_t>(transfer.number) >= position)
      return "a wait comes before its transfer";
    meetingsOf[rank].push_back(meetingsOf[rank][transfer.number]);
    return {};
  }
  bool sends = transfer.kind == Transfer::Send;
  bool collective = transfer.kind == Transfer::AllReduce;
  auto self = static_cast<int64_t>(rank);
  Key key = collective ? Key{-1, -1, allReduces++}
            : sends    ? Key{self, transfer.peer, transfer.tag}
                       : Key{transfer.peer, self, transfer.tag};
  size_t members = collective ? ranks.size() : 2;
  Meeting &meeting =
      meetings.try_emplace(key, Meeting{&transfer, members, members})
          .first->second;
  meetingsOf[rank].push_back(&meeting);
  if (!collective && std::exchange(meeting.hasEnd[sends], true))
    return describe(transfer) + " is the second of its kind";
  --meeting.unmatched;
  if (getBytes(transfer) != getBytes(*meeting.first))
    return describe(transfer) + " has " + std::to_string(getBytes(transfer)) +
           " bytes, but its match has " +
           std::to_string(getBytes(*meeting.first));
  if (transfer.scalarBytes != meeting.first->scalarBytes)
    return describe(transfer) + " has another type than its match";
  return {};
}

std::optional<TransferFault> Matcher::match() {
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    int64_t allReduces = 0;
    for (size_t position = 0; position < ranks[rank].size(); ++position)
      if (std::string problem = join(rank, position, allReduces);
          !problem.empty())
        return TransferFault{rank, position, problem};
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    for (size_t position = 0; position < ranks[rank].size(); ++position)
      if (meetingsOf[rank][position]->unmatched != 0)
        return TransferFault{rank, position,
                             describe(ranks[rank][position]) + " has no match"};
  return std::nullopt;
}

/// Looks for deadlock by simulating the ranks. Starting a transfer never
/// blocks, so if one interleaving completes then all do.
std::optional<TransferFault> Matcher::play() {
  std::vector<size_t> positions(ranks.size()), ready;
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    ready.push_back(rank);
  while (!ready.empty()) {
    size_t rank = ready.back();
    ready.pop_back();
    for (size_t &at = positions[rank]; at < ranks[rank].size(); ++at) {
      Meeting &meeting = *meetingsOf[rank][at];
      if (ranks[rank][at].kind != Transfer::Wait) {
        if (--meeting.absent == 0)
          std::ranges::copy(meeting.waiting, std::back_inserter(ready));
      } else if (meeting.absent != 0) {
        meeting.waiting.push_back(rank);
        break;
      }
    }
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank)
    if (size_t at = positions[rank]; at < ranks[rank].size())
      return TransferFault{rank, at,
                           "deadlock: it waits for " +
                               describe(ranks[rank][ranks[rank][at].number]) +
                               ", whose match starts only after a wait that "
                               "never ends"};
  return std::nullopt;
}

std::optional<TransferFault>
cel::runtime::findFault(std::span<const Transfers> ranks) {
  Matcher matcher(ranks);
  std::optional<TransferFault> fault = matcher.match();
  return fault ? fault : matcher.play();
}
