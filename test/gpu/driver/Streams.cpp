//===- Streams.cpp - Queues whose work is put off -------------------------===//

#include "Streams.h"

using namespace standin;

Mark::Mark(std::shared_ptr<Stream> stream)
    : stream(stream), position(stream->numStarted + stream->pending.size()) {}

void Mark::reach() const {
  while (!isReached()) {
    Task task = std::move(stream->pending.front());
    stream->pending.pop_front();
    ++stream->numStarted;
    task();
  }
}

std::shared_ptr<Stream> Streams::create(bool isBlocking) {
  // A stream that was destroyed stays until its work is done.
  std::erase_if(streams, [](const std::shared_ptr<Stream> &stream) {
    return stream.use_count() == 1 && stream->pending.empty();
  });
  streams.push_back(std::make_shared<Stream>());
  streams.back()->isBlocking = isBlocking;
  return streams.back();
}

void Streams::enqueue(const std::shared_ptr<Stream> &stream, Task task) {
  for (const std::shared_ptr<Stream> &other : streams)
    if (other != stream && !other->pending.empty() && stream->isBlocking &&
        other->isBlocking &&
        (stream == defaultStream || other == defaultStream))
      stream->pending.push_back([mark = Mark(other)] { mark.reach(); });
  stream->pending.push_back(std::move(task));
}

void Streams::finish() {
  for (auto stream = streams.rbegin(); stream != streams.rend(); ++stream)
    Mark(*stream).reach();
}

void Streams::discardWork() {
  for (const std::shared_ptr<Stream> &stream : streams) {
    stream->numStarted += stream->pending.size();
    stream->pending.clear();
  }
}
