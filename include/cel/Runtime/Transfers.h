//===- Transfers.h - Messages between ranks ---------------------*- C++ -*-===//

#ifndef CEL_RUNTIME_TRANSFERS_H
#define CEL_RUNTIME_TRANSFERS_H

#include "cel-c/Runtime.h"
#include "cel/Runtime/Program.h"

#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cel::runtime {

inline constexpr int64_t maxRanks = 4096;

/// A record in `CelProgram::integers`, which an `Op` with `transferKernel`
/// names. It moves `rows` runs of `rowBytes`, `stride` bytes apart.
struct Transfer {
  enum Kind : int64_t { Send, Signal, AllReduce, Wait };
  struct Place {
    int64_t buffer, offset;
    bool operator==(const Place &) const = default;
  };
  bool operator==(const Transfer &) const = default;

  Kind kind;
  /// Its place among the program's transfers. A wait has that of its start.
  int64_t number;
  int64_t peer, tag;
  int64_t rows, rowBytes, stride;
  /// Of the real numbers that an all-reduce adds.
  int64_t scalarBytes;
  Place from, to;
};
using Transfers = std::vector<Transfer>;

/// A program's transfers, in stream order.
Transfers getTransfers(const CelProgram &program);

struct TransferFault {
  size_t rank, position;
  std::string message;
};

/// Given every rank's transfers, finds one that has no match or would wait for
/// ever, even if no message is buffered. Takes linear time.
std::optional<TransferFault> findFault(std::span<const Transfers> ranks);

/// Carries a rank's messages. One rank cannot recover alone, so a call that
/// fails ends the whole job and does not return.
class Transport {
public:
  explicit Transport(int64_t rank) : rank(rank) {}
  virtual ~Transport() = default;

  virtual void start(int64_t number, const void *from, void *to) = 0;
  virtual void wait(int64_t number) = 0;
  /// Lets the started transfers advance.
  virtual void progress() = 0;
  /// Adds over the ranks, which all get the same bits.
  virtual void sum(std::span<double> values) = 0;

  const int64_t rank;
};

/// Makes `instance` one of `ranks`, unless their transfers have a fault. From
/// then on all must run and solve together, and nothing interrupts a call.
CelStatus connect(CelInstance *instance, Transport &transport,
                  std::span<const Transfers> ranks);

} // namespace cel::runtime

#endif // CEL_RUNTIME_TRANSFERS_H
