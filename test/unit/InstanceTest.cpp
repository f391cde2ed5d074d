//===- InstanceTest.cpp - Memory, bindings and refusals -------------------===//

#include "Runtime/Host.h"
#include "TestProgram.h"

#include <array>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <set>
#include <sys/mman.h>

using namespace cel::runtime;

namespace {

TEST(Instance, RerunsOnlyStalePrepareStreams) {
  std::string log;
  TestProgram program;
  int64_t a = program.addBuffer(Role::Parameter, "a", 1);
  int64_t b = program.addBuffer(Role::Parameter, "b", 1);
  program.addStream(1, 1, {a});
  program.addOp(0, [&](auto at) { log += *static_cast<char *>(at[a]); });
  program.addStream(1, 1);
  program.addOp(0, [&](auto) { log += '.'; });
  program.addStream(1, 1, {a, b});
  program.addOp(0, [&](auto at) { log += *static_cast<char *>(at[b]); });
  ASSERT_EQ(program.create(), CEL_OK);

  celInstanceBind(program.instance, "a", "a", 1);
  EXPECT_TRUE(failsWith(program.run(), "parameter 'b' is not bound"));
  celInstanceBind(program.instance, "b", "b", 1);
  program.run();
  program.run();
  celInstanceBind(program.instance, "b", "B", 1);
  program.run();
  celInstanceBind(program.instance, "a", "A", 1);
  program.run();
  EXPECT_EQ(log, "ab..B.AB.");
}

TEST(Instance, RefusesBadBindings) {
  TestProgram program;
  program.addBuffer(Role::Parameter, "w", 8, ElementType::F64);
  program.addStream(1, 1);
  ASSERT_EQ(program.create(), CEL_OK);
  alignas(8) std::array<char, 16> data{};
  auto bind = [&](const char *name, const void *at, int64_t bytes) {
    return celInstanceBind(program.instance, name, at, bytes);
  };
  EXPECT_TRUE(failsWith(bind("v", data.data(), 8), "no parameter 'v'"));
  EXPECT_TRUE(failsWith(bind("w", data.data(), 4), "has 4 bytes; expected 8"));
  EXPECT_TRUE(failsWith(bind("w", &data[4], 8), "not aligned to 8 bytes"));
  EXPECT_TRUE(failsWith(bind("w", nullptr, 8), "parameter 'w' is null"));
  EXPECT_TRUE(failsWith(program.run(), "parameter 'w' is not bound"));
}

TEST(Instance, RefusesOnlyResultsThatOverlap) {
  TestProgram program;
  program.addBuffer(Role::Variable, "x", 8);
  program.addBuffer(Role::Parameter, "p", 8);
  program.addBuffer(Role::Result, "", 8);
  program.addBuffer(Role::Result, "", 8);
  program.addStream(1, 1);
  ASSERT_EQ(program.create(), CEL_OK);
  std::array<char, 40> memory{};
  ASSERT_EQ(celInstanceBind(program.instance, "p", memory.data(), 8), CEL_OK);
  auto run = [&](int x, int first, int second) {
    std::array<void *, 3> at{&memory[x], &memory[first], &memory[second]};
    return celInstanceRun(program.instance, at.data(), &at[1]);
  };
  EXPECT_EQ(run(0, 8, 16), CEL_OK);
  EXPECT_TRUE(failsWith(run(8, 24, 15), "result 1 is written, but overlaps "
                                        "variable 'x'"));
  EXPECT_TRUE(failsWith(run(32, 7, 16), "overlaps parameter 'p'"));
  EXPECT_TRUE(failsWith(run(0, 8, 15), "overlaps result 1"));
}

TEST(Instance, GivesEachCoreItsOwnZeroedLocalArena) {
  TestProgram program;
  int64_t local = program.addBuffer(Role::Local, "", 100);
  int64_t shared = program.addBuffer(Role::Temporary, "", 100);
  program.buffers[local].offset = 64;
  std::set<char *> locals, temporaries;
  program.addStream(5, 0);
  for (int core = 0; core < 5; ++core)
    program.addOp(core, [&](auto at) {
      auto *own = static_cast<char *>(at[local]);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(own) % 64, 0U);
      EXPECT_EQ(std::count(own, own + 100, 0), 100);
      std::fill_n(own, 100, 1);
      locals.insert(own);
      temporaries.insert(static_cast<char *>(at[shared]));
    });
  ASSERT_EQ(program.create(), CEL_OK);
  ASSERT_EQ(program.run(), CEL_OK);
  EXPECT_EQ(locals.size(), 5U);
  EXPECT_EQ(temporaries.size(), 1U);
}

TEST(Instance, BacksOnlyTheTouchedPagesOfASparseBuffer) {
  constexpr int64_t bytes = 8 << 20;
  TestProgram program;
  program.buffers[program.addBuffer(Role::Prepared, "", bytes)].sparse = 1;
  std::vector<unsigned char> resident(bytes / getpagesize());
  program.addStream(1, 1);
  program.addOp(0, [&](auto at) {
    static_cast<char *>(at[0])[bytes / 2] = 1;
    mincore(at[0], bytes, resident.data());
  });
  ASSERT_EQ(program.create(), CEL_OK);
  ASSERT_EQ(program.run(), CEL_OK);
  EXPECT_EQ(std::ranges::count(resident, 1), 1);
}

TEST(Instance, RefusesWhatCannotFit) {
  for (bool sparse : {false, true}) {
    TestProgram program;
    program.addBuffer(Role::Temporary, "", int64_t{3} << 60);
    program.buffers[0].sparse = sparse;
    program.addStream(1, 1);
    EXPECT_TRUE(failsWith(program.create(), sparse ? "cannot allocate 3.0 EiB"
                                                   : "the plan needs 3.0 EiB"));
    EXPECT_EQ(program.instance, nullptr);
  }
}

TEST(Instance, RefusesBadDescriptors) {
  TestProgram program;
  EXPECT_TRUE(
      failsWith(program.create(programVersion + 1), "compile it again"));
  EXPECT_TRUE(failsWith(program.create(), "0 evaluation streams"));
  program.addStream(maxCores + 1, 1);
  EXPECT_TRUE(failsWith(program.create(), "1025 cores; expected 1 to 1024"));
}

GroupLimits
readFrom(const std::vector<std::pair<std::string, std::string>> &files) {
  std::string root = testing::TempDir() + "cel-groups-XXXXXX";
  EXPECT_NE(mkdtemp(root.data()), nullptr);
  for (const auto &[name, text] : files) {
    std::filesystem::path path = root + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  }
  GroupLimits limits = readGroupLimits(root);
  std::filesystem::remove_all(root);
  return limits;
}

TEST(Host, TakesTheTightestLimitAmongAncestors) {
  GroupLimits limits = readFrom({{"/proc/self/cgroup", "0::/a/b"},
                                 {"/sys/fs/cgroup/a/b/cpu.max", "max 100000"},
                                 {"/sys/fs/cgroup/a/cpu.max", "150000 100000"},
                                 {"/sys/fs/cgroup/a/b/memory.max", "9000"},
                                 {"/sys/fs/cgroup/a/memory.max", "max"},
                                 {"/sys/fs/cgroup/memory.max", "4096"}});
  EXPECT_EQ(limits.cores, 1.5);
  EXPECT_EQ(limits.bytes, 4096);
}

TEST(Host, ReadsTheOlderHierarchy) {
  for (std::string quota : {"300", "-1"}) {
    GroupLimits limits =
        readFrom({{"/proc/self/cgroup", "4:memory:/job\n1:cpu,cpuacct:/"},
                  {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", quota},
                  {"/sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100"},
                  {"/sys/fs/cgroup/memory/job/memory.limit_in_bytes", "512"}});
    EXPECT_EQ(limits.cores, quota == "-1" ? INFINITY : 3);
    EXPECT_EQ(limits.bytes, 512);
  }
}

} // namespace
