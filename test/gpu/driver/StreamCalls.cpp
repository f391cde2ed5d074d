//===- StreamCalls.cpp - Streams and events -------------------------------===//

#include "Driver.h"

#include <chrono>

using namespace standin;

namespace {
using Time = std::chrono::steady_clock::time_point;

struct Event {
  bool isTimed;
  /// Both are empty until the event is recorded.
  std::optional<Mark> mark;
  std::shared_ptr<Time> time;
};
} // namespace

static Handles<Event> &events = *new Handles<Event>;

/// Work that is polled is never ready at first, but does get done.
static void poll(const Mark &mark) {
  if (mark.isReached())
    return;
  driver.wait([&] { mark.reach(); });
  fail(Code::NotReady, "work is pending");
}

// NOLINTBEGIN(custom-value-naming): the names are CUDA's.

EXPORT Code cuStreamCreate(Handle *stream, unsigned flags) {
  constexpr unsigned nonBlocking = 1;
  return call([&] {
    *stream =
        driver.streamHandles.add(driver.streams.create(!(flags & nonBlocking)));
  });
}

EXPORT Code cuStreamDestroy_v2(Handle stream) {
  return call([&] { driver.streamHandles.remove(stream); });
}

EXPORT Code cuStreamSynchronize(Handle stream) {
  return call([&] { driver.waitForStream(stream); });
}

EXPORT Code cuStreamQuery(Handle stream) {
  return call([&] { poll(Mark(driver.stream(stream))); });
}

EXPORT Code cuStreamWaitEvent(Handle stream, Handle event, unsigned) {
  return call([&] {
    driver.streams.enqueue(driver.stream(stream), [mark = events[event].mark] {
      if (mark)
        mark->reach();
    });
  });
}

EXPORT Code cuEventCreate(Handle *event, unsigned flags) {
  constexpr unsigned untimed = 2;
  return call([&] { *event = events.add({!(flags & untimed), {}, {}}); });
}

EXPORT Code cuEventDestroy_v2(Handle event) {
  return call([&] { events.remove(event); });
}

EXPORT Code cuEventRecord(Handle handle, Handle stream) {
  return call([&] {
    Event &event = events[handle];
    event.time = std::make_shared<Time>();
    driver.streams.enqueue(driver.stream(stream),
                           [time = event.time] { *time = Time::clock::now(); });
    event.mark = Mark(driver.stream(stream));
  });
}

EXPORT Code cuEventSynchronize(Handle event) {
  return call([&] {
    if (const auto &mark = events[event].mark)
      driver.wait([&] { mark->reach(); });
  });
}

EXPORT Code cuEventQuery(Handle event) {
  return call([&] {
    if (const auto &mark = events[event].mark)
      poll(*mark);
  });
}

/// This is the time that the interpreter took, which says nothing of a GPU.
EXPORT Code cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  return call([&] {
    for (const Event &event : {events[start], events[end]}) {
      require(event.isTimed && event.mark, Code::InvalidHandle,
              "an event that is not timed, or was not recorded");
      require(event.mark->isReached(), Code::NotReady, "work is pending");
    }
    std::chrono::duration<float, std::milli> elapsed =
        *events[end].time - *events[start].time;
    *milliseconds = elapsed.count();
  });
}

// NOLINTEND(custom-value-naming)
