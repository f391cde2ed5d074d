//===- Streams.h - Queues whose work is put off -----------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_STREAMS_H
#define CEL_TEST_GPU_DRIVER_STREAMS_H

#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

namespace standin {

using Task = std::function<void()>;

/// Work runs as late as CUDA allows: when something waits for it. So a missing
/// wait gives a stale value or a read of unwritten memory, every time.
struct Stream {
  /// A blocking stream and the default stream wait for each other.
  bool isBlocking = true;
  std::deque<Task> pending;
  uint64_t numStarted = 0;
};

/// The work that a stream had been given at some time.
struct Mark {
  explicit Mark(std::shared_ptr<Stream> stream);

  bool isReached() const { return stream->numStarted >= position; }
  void reach() const;

  std::shared_ptr<Stream> stream;
  uint64_t position;
};

class Streams {
public:
  std::shared_ptr<Stream> create(bool isBlocking);
  void enqueue(const std::shared_ptr<Stream> &stream, Task task);
  /// Runs all work, that of the newest stream first.
  void finish();
  void discardWork();

  const std::shared_ptr<Stream> defaultStream = std::make_shared<Stream>();

private:
  std::vector<std::shared_ptr<Stream>> streams = {defaultStream};
};

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_STREAMS_H
