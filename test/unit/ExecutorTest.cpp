//===- ExecutorTest.cpp - The AVOp contract, and being a good guest -------===//

#include "TestProgram.h"

#include <array>
#include <atomic>
#include <omp.h>
#include <random>
#include <semaphore>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

using namespace cel::runtime;
using namespace std::chrono_literals;

namespace {

/// A random stream in which every operation checks the contract as it starts.
/// The marks are plain memory, so the sanitizer checks the ordering as well.
struct CheckedStream : TestProgram {
  CheckedStream(int cores, int depth, unsigned seed) : marks(numOps) {
    std::mt19937 random(seed);
    addStream(cores, depth);
    std::vector<std::vector<int>> earlier(cores);
    std::vector<bool> isNop(numOps);
    for (int op = 0; op < numOps; ++op) {
      auto core = static_cast<int>(random() % cores);
      std::vector<int> finished;
      for (int other = 0; other < cores; ++other)
        for (int i = 0;
             i < std::ssize(earlier[other]) - (other == core ? 0 : depth); ++i)
          if (!isNop[earlier[other][i]])
            finished.push_back(earlier[other][i]);
      earlier[core].push_back(op);
      isNop[op] = random() % 4 == 0;
      bool delay = random() % 16 == 0;
      Body body = [=, this](void *const *) {
        for (int other : finished)
          if (marks[other] != marks[op] + 1)
            violations.fetch_add(1, std::memory_order_relaxed);
        if (delay)
          std::this_thread::sleep_for(20us);
        ++marks[op];
      };
      addOp(core, isNop[op] ? nullptr : body);
      numReal += !isNop[op];
    }
    EXPECT_EQ(create(), CEL_OK);
  }

  bool keptContract(int runs) const {
    return violations == 0 && std::ranges::count(marks, runs) == numReal;
  }

  static constexpr int numOps = 150;
  std::vector<int64_t> marks;
  int numReal = 0;
  std::atomic<int> violations = 0;
};

/// Without a dispatcher, and with one.
struct EitherWay : testing::TestWithParam<bool> {
  void configure(const TestProgram &program) const {
    ASSERT_EQ(celInstanceSetDispatcher(program.instance, GetParam()), CEL_OK);
  }
};
INSTANTIATE_TEST_SUITE_P(Executor, EitherWay, testing::Bool());

TEST_P(EitherWay, KeepsTheContractOnRandomStreams) {
  for (int cores : {1, 2, 3, 8, 64})
    for (int depth : {0, 1, 4}) {
      CheckedStream stream(cores, depth, cores * 10 + depth);
      configure(stream);
      for (int run = 0; run < 3; ++run)
        ASSERT_EQ(stream.run(), CEL_OK);
      EXPECT_TRUE(stream.keptContract(3)) << cores << " cores, depth " << depth;
    }
}

TEST_P(EitherWay, OverlapsOperationsInsideTheWindow) {
  if (celDefaultThreads() < 2)
    GTEST_SKIP() << "needs two threads";
  std::binary_semaphore secondRan(0);
  bool overlapped = false;
  TestProgram program;
  program.addStream(2, 1);
  program.addOp(0, [&](auto) { overlapped = secondRan.try_acquire_for(30s); });
  program.addOp(1, [&](auto) { secondRan.release(); });
  ASSERT_EQ(program.create(), CEL_OK);
  configure(program);
  ASSERT_EQ(program.run(), CEL_OK);
  EXPECT_TRUE(overlapped);
}

TEST_P(EitherWay, RunsInsideAnotherParallelRegion) {
  CheckedStream stream(8, 2, 1);
  configure(stream);
#pragma omp parallel num_threads(2)
#pragma omp master
  EXPECT_EQ(stream.run(), CEL_OK);
  EXPECT_TRUE(stream.keptContract(1));
}

TEST_P(EitherWay, CallsFromSeveralThreadsTakeTurns) {
  CheckedStream stream(3, 2, 2);
  configure(stream);
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread &caller : callers)
      caller = std::jthread([&] {
        for (int run = 0; run < 3; ++run)
          EXPECT_EQ(stream.run(), CEL_OK);
      });
  }
  EXPECT_TRUE(stream.keptContract(12));
}

#if !__has_feature(thread_sanitizer) // It forbids threads after such a fork.
TEST_P(EitherWay, SurvivesAForkDuringAnotherThreadsCall) {
  std::binary_semaphore entered(0), forked(0);
  pid_t parent = getpid();
  std::atomic<int> calls = 0;
  TestProgram program;
  program.addStream(2, 1);
  program.addOp(0, [&](auto) {
    if (getpid() != parent)
      return;
    entered.release();
    forked.acquire();
  });
  program.addOp(1, [&](auto) { calls += getpid() != parent; });
  ASSERT_EQ(program.create(), CEL_OK);
  configure(program);

  std::jthread caller([&] { EXPECT_EQ(program.run(), CEL_OK); });
  entered.acquire();
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(program.run() == CEL_OK && calls == 1 ? 0 : 1);
  }
  forked.release();
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

TEST_P(EitherWay, AnInterruptedPrepareRunsAgain) {
  constexpr int numOps = 1000;
  bool slow = true;
  std::atomic<int> prepared = 0, evaluated = 0;
  TestProgram program;
  program.addStream(2, 2, {program.addBuffer(Role::Parameter, "p", 1)});
  // The caller's own core has nothing to do, and must poll all the same.
  for (int op = 0; op < numOps; ++op)
    program.addOp(1, [&](auto) {
      std::this_thread::sleep_for(slow ? 20ms : 0ms);
      ++prepared;
    });
  program.addStream(2, 2);
  program.addOp(0, [&](auto) { ++evaluated; });
  ASSERT_EQ(program.create(), CEL_OK);
  configure(program);
  ASSERT_EQ(celInstanceBind(program.instance, "p", &slow, 1), CEL_OK);

  celInstanceSetInterrupt(program.instance, [](void *) { return 1; }, nullptr);
  EXPECT_EQ(program.run(), CEL_INTERRUPTED);
  EXPECT_LT(prepared, numOps);
  EXPECT_EQ(evaluated, 0);

  celInstanceSetInterrupt(program.instance, nullptr, nullptr);
  slow = false;
  prepared = 0;
  EXPECT_EQ(program.run(), CEL_OK);
  EXPECT_EQ(prepared, numOps);
  EXPECT_EQ(evaluated, 1);
}

TEST_P(EitherWay, TracesEachCallOnItsCore) {
  CheckedStream stream(3, 2, 4);
  configure(stream);
  std::vector<CelEvent> events;
  auto record = [](void *list, const CelEvent *event) {
    static_cast<std::vector<CelEvent> *>(list)->push_back(*event);
  };
  ASSERT_EQ(
      celInstanceTrace(stream.instance, nullptr, nullptr, record, &events),
      CEL_OK);
  ASSERT_EQ(stream.run(), CEL_OK);
  ASSERT_EQ(std::ssize(events), stream.numReal);
  EXPECT_TRUE(std::ranges::is_sorted(events, {}, &CelEvent::operation));
  std::array<double, 3> free{};
  for (const CelEvent &event : events) {
    EXPECT_EQ(stream.marks[event.operation], 2);
    EXPECT_GE(event.start + 1e-9, free.at(event.core));
    free[event.core] = event.start + event.seconds;
  }
  // A dispatcher runs no kernel itself.
  EXPECT_EQ(std::ranges::count(events, 0, &CelEvent::thread) == 0, GetParam());
}

TEST(Executor, ProfilesEachCallButNoNoOp) {
  CheckedStream stream(3, 2, 3);
  CelKernelTime time{nullptr, 7, 0};
  ASSERT_EQ(celInstanceProfile(stream.instance, nullptr, nullptr, &time),
            CEL_OK);
  EXPECT_STREQ(time.name, "closure");
  EXPECT_EQ(time.calls, stream.numReal);
  EXPECT_GT(time.seconds, 0);
}

} // namespace
