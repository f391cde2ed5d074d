//===- TestProgram.h - Descriptors built by hand ----------------*- C++ -*-===//

#ifndef CEL_TEST_UNIT_TESTPROGRAM_H
#define CEL_TEST_UNIT_TESTPROGRAM_H

#include "cel-c/Runtime.h"
#include "cel/Runtime/Program.h"

#include <algorithm>
#include <functional>
#include <gtest/gtest.h>
#include <string>
#include <vector>

namespace cel::runtime {

/// A program whose operations are closures, and one instance of it.
class TestProgram {
public:
  using Body = std::function<void(void *const *buffers)>;

  TestProgram() = default;
  TestProgram(const TestProgram &) = delete;
  ~TestProgram() { celInstanceDestroy(instance); }

  /// Returns the buffer's row. It is a vector, or a scalar if `rank` is 0.
  int64_t addBuffer(Role role, const std::string &label, int64_t bytes,
                    ElementType type = ElementType::None, int64_t rank = 1) {
    buffers.push_back({role, static_cast<int64_t>(strings.size()), type, 0,
                       rank, bytes, 0, 0});
    strings += label + '\0';
    return static_cast<int64_t>(buffers.size()) - 1;
  }

  /// With no parameters, the evaluation. Later operations join this stream.
  void addStream(int64_t cores, int64_t depth,
                 const std::vector<int64_t> &parameters = {}) {
    streams.push_back({parameters.empty(), cores, depth,
                       static_cast<int64_t>(integers.size()),
                       static_cast<int64_t>(parameters.size()),
                       static_cast<int64_t>(ops.size()), 0});
    integers.insert(integers.end(), parameters.begin(), parameters.end());
  }

  /// With no body, a no-op.
  void addOp(int64_t core, Body body = nullptr) {
    ops.push_back(
        {core, body ? 0 : noKernel, static_cast<int64_t>(integers.size())});
    integers.push_back(reinterpret_cast<int64_t>(this));
    integers.push_back(static_cast<int64_t>(bodies.size()));
    bodies.push_back(std::move(body));
    ++streams.back().numOps;
  }

  CelStatus create(int64_t version = programVersion) {
    static constexpr int64_t kernelName = 0;
    static constexpr Kernel kernel = [](void *const *addresses,
                                        const int64_t *indices) {
      reinterpret_cast<TestProgram *>(indices[0])
          ->bodies[indices[1]](addresses);
    };
    program = {version,
               static_cast<int64_t>(buffers.size()),
               static_cast<int64_t>(streams.size()),
               1,
               0,
               unknown,
               buffers.data(),
               streams.data(),
               ops.data(),
               &kernel,
               &kernelName,
               integers.data(),
               strings.data()};
    return celInstanceCreate(&program, &instance);
  }

  CelStatus run() const { return celInstanceRun(instance, nullptr, nullptr); }

  std::vector<Buffer> buffers;
  CelInstance *instance = nullptr;

private:
  CelProgram program{};
  std::vector<Stream> streams;
  std::vector<Op> ops;
  std::vector<int64_t> integers{0};
  std::vector<Body> bodies;
  std::string strings = std::string("closure") + '\0';
};

inline testing::AssertionResult failsWith(CelStatus status,
                                          const std::string &text) {
  if (status == CEL_OK)
    return testing::AssertionFailure() << "the call succeeded";
  if (std::string(celLastError()).find(text) == std::string::npos)
    return testing::AssertionFailure() << "the error is: " << celLastError();
  return testing::AssertionSuccess();
}

} // namespace cel::runtime

#endif // CEL_TEST_UNIT_TESTPROGRAM_H
