//===- Driver.h - The state behind the driver's functions -------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_DRIVER_H
#define CEL_TEST_GPU_DRIVER_DRIVER_H

#include "Kernel.h"
#include "Streams.h"

#include <optional>

#define EXPORT extern "C" [[gnu::visibility("default")]]

namespace standin {

/// A context, stream, event, module, function or graph, as the caller sees it.
using Handle = uintptr_t;

/// No handle is used twice, so one that was destroyed is refused.
Handle makeHandle();

template <class T> class Handles {
public:
  Handle add(T object) {
    return objects.emplace(makeHandle(), std::move(object)).first->first;
  }

  T &operator[](Handle handle) {
    auto found = objects.find(handle);
    require(found != objects.end(), Code::InvalidHandle,
            "a handle that is not valid");
    return found->second;
  }

  void remove(Handle handle) {
    (*this)[handle];
    objects.erase(handle);
  }

private:
  std::map<Handle, T> objects;
};

/// The device, which the environment describes. It is read at every call.
struct Settings {
  static Word capability();
  static Word sharedBytes();
  static Word memoryBytes();
  static Word driverVersion();
};

struct Driver {
  Heap heap;
  Streams streams;
  Handles<std::shared_ptr<Stream>> streamHandles;
  /// What `standInCount` reports.
  std::map<std::string, Word, std::less<>> counts;
  /// Launches that may run before one is made to fail.
  std::optional<Word> launchesUntilFault;
  /// As on a GPU, a fault fails every later call that uses the context.
  std::optional<Error> fault;

  std::shared_ptr<Stream> stream(Handle handle);
  /// Runs work for a host that waits for it, and keeps any fault.
  void wait(const Task &runWork);
  void waitForStream(Handle handle);
  void waitForAll();
};

/// Is never destroyed, since the process's destructors may call the driver.
extern Driver &driver;

enum class Needs { Nothing, Initialization, Context };

/// Runs the body of a driver's function under the one lock, if its needs are
/// met, and returns its result code.
Code call(const Task &body, Needs needs = Needs::Context);

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_DRIVER_H
