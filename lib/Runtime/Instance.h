//===- Instance.h - A program's memory and bindings -------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_INSTANCE_H
#define CEL_LIB_RUNTIME_INSTANCE_H

#include "Executor.h"
#include "cel/Runtime/Device.h"
#include "cel/Runtime/Memory.h"

#include <array>
#include <map>
#include <span>
#include <string>

namespace cel::runtime {

/// Bytes in one real number of this type; a complex element has two.
int64_t getScalarBytes(ElementType type);

/// Checks the format version. Call it before reading any other field.
CelStatus checkVersion(const CelProgram &program);

/// Refuses a descriptor that this runtime cannot run.
CelStatus checkProgram(const CelProgram &program);

class Launcher;
class Player;
struct SolverCache;

/// Not thread-safe: the C interface serialises the calls on an instance.
class Instance {
public:
  /// A segment of a time loop reads its parameters in place, with no copy.
  explicit Instance(const CelProgram &program,
                    Device &device = Device::getHost(), bool isSegment = false);
  ~Instance();

  CelStatus allocate();
  /// Checks that `bind` would accept this array for `program.buffers[row]`.
  CelStatus checkParameter(int64_t row, const void *data, int64_t bytes) const;
  CelStatus bind(std::string_view name, const void *data, int64_t bytes);
  /// Makes the next run read every parameter again.
  void refresh();

  /// Sets the arrays of `role`, which must be aligned and not null.
  CelStatus attach(Role role, const void *const *arrays);
  /// Fails if a parameter is unbound, or if a rank has no transport.
  CelStatus checkBound() const;

  /// Refuses an attached array of role `written` that overlaps another of that
  /// role, a variable or a parameter.
  CelStatus checkDisjoint(Role written) const;

  /// Runs stale prepare streams and then the evaluation. A GPU only queues
  /// them, so the arrays must stay as they are until `device.wait()`.
  CelStatus run(CelKernelTime *times = nullptr);

  /// The indices in `program.buffers` of the buffers that have this role.
  std::span<const int64_t> getRows(Role role) const {
    return rows[static_cast<size_t>(role)];
  }

  /// The caller's array that is bound to a parameter.
  const void *getAddress(int64_t row) const {
    auto copy = copies.find(row);
    return copy == copies.end() ? tables[row] : copy->second.source;
  }

  /// Names a buffer for an error message, as in "variable 'rho'".
  std::string describe(int64_t row) const;

  double getWorkingBytes() const;
  /// Working memory and, on the host, variables and results.
  double getFootprint() const;

  const CelProgram &program;
  Device &device;
  const int cores;
  const bool communicates;
  Executor executor;
  /// What solves on a GPU have compiled for their vector work.
  std::shared_ptr<SolverCache> solverCache;

private:
  /// The instance's snapshot of a parameter, and the caller's array.
  struct Copy {
    DeviceMemory memory;
    const void *source = nullptr;
    bool stale = false;
  };

  bool dependsOn(int64_t stream, int64_t row) const;
  void touch(int64_t row);
  void spreadStaleness();
  CelStatus checkArray(int64_t row, const void *data) const;
  void setAddress(int64_t row, const void *data);
  size_t getExtent(Role role) const;
  CelStatus allocateArena(Role role, Mapping &arena);
  CelStatus allocateOnGpu();
  CelStatus runStream(const Stream &stream, CelKernelTime *times);

  std::array<std::vector<int64_t>, static_cast<size_t>(Role::Local) + 1> rows;
  std::vector<void *> tables;     ///< For each core, each buffer's address.
  std::vector<bool> bound;        ///< For each buffer.
  std::vector<bool> stale;        ///< For each stream.
  std::map<int64_t, Copy> copies; ///< By buffer.
  std::vector<int64_t> readTogether;

  Mapping prepared, temporary, local;
  std::vector<DeviceMemory> gpuArenas;
  std::unique_ptr<Launcher> launcher; ///< If the streams run on a GPU.
  std::unique_ptr<Player> player;     ///< If the program has a schedule.
};

/// Whether two ranges of bytes overlap.
bool overlaps(const void *a, int64_t aBytes, const void *b, int64_t bBytes);

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_INSTANCE_H
