//===- Trace.cpp - The cores' timelines, for a trace viewer ---------------===//

#include "Trace.h"

#include "llvm/Support/JSON.h"

#include <set>

using namespace llvm;

static void writeEvents(json::OStream &out, ArrayRef<CelEvent> events) {
  std::set<int> cores;
  for (const CelEvent &event : events) {
    if (cores.insert(event.core).second)
      out.value(json::Object{
          {"ph", "M"},
          {"name", "thread_name"},
          {"pid", 0},
          {"tid", event.core},
          {"args",
           json::Object{{"name", "core " + std::to_string(event.core)}}}});
    StringRef name = event.kernel;
    out.value(json::Object{
        {"ph", "X"},
        {"name", json::isUTF8(name) ? name.str() : json::fixUTF8(name)},
        {"cat", event.prepares ? "prepare" : "evaluate"},
        {"pid", 0},
        {"tid", event.core},
        {"ts", event.start * 1e6},
        {"dur", event.seconds * 1e6},
        {"args", json::Object{{"operation", event.operation},
                              {"thread", event.thread}}}});
  }
}

Error cel::writeChromeTrace(StringRef path, ArrayRef<CelEvent> events) {
  return writeToOutput(path, [&](raw_ostream &os) {
    json::OStream out(os);
    out.object([&] {
      out.attributeArray("traceEvents", [&] { writeEvents(out, events); });
    });
    os << '\n';
    return Error::success();
  });
}
