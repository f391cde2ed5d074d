//===- GpuTest.cpp - The runtime on a GPU, with kernels written by hand ---===//

#include "Runtime/Patch.h"
#include "TestProgram.h"
#include "cel/Runtime/Device.h"

#include <cstring>
#include <numeric>
#include <random>

using namespace cel::runtime;

extern "C" uint64_t standInCount(const char *name);

/// `y[i] = x[i] + p[i] + n`.
static const char *const ptx = R"(.version 7.0
.target sm_75
.address_size 64
.visible .entry add(.param .u64 y, .param .u64 x, .param .u64 p, .param .u64 n)
{
  .reg .b32 %t;
  .reg .b64 %i, %a, %u, %v;
  mov.u32 %t, %tid.x;
  mul.wide.u32 %i, %t, 8;
  ld.param.u64 %a, [x];
  add.s64 %a, %a, %i;
  ld.global.u64 %u, [%a];
  ld.param.u64 %a, [p];
  add.s64 %a, %a, %i;
  ld.global.u64 %v, [%a];
  add.s64 %u, %u, %v;
  ld.param.u64 %v, [n];
  add.s64 %u, %u, %v;
  ld.param.u64 %a, [y];
  add.s64 %a, %a, %i;
  st.global.u64 [%a], %u;
  ret;
}
)";

namespace {
using Values = std::array<int64_t, 4>;

/// Prepares `q = 2 p + 1`, and evaluates `y = x + 2 q + p + 60`.
class GpuTest : public testing::Test {
protected:
  enum Row : int64_t { X, P, Y, Q, T, U };

  GpuTest() {
    EXPECT_EQ(Device::openGpu(0, gpu), CEL_OK) << celLastError();
    constexpr int64_t bytes = sizeof(Values);
    for (Role role : {Role::Variable, Role::Parameter, Role::Result,
                      Role::Prepared, Role::Temporary, Role::Temporary})
      buffers.push_back({role, 0, ElementType::I64, 0, 0, bytes, 0, 0});
    buffers[P].reading = Reading::Copied;
    buffers[U].offset = 64;
    addLaunch(Q, P, P, 1);
    addLaunch(T, X, Q, 10);
    addLaunch(U, T, Q, 20);
    addLaunch(Y, U, P, 30);
  }
  ~GpuTest() override { celInstanceDestroy(instance); }

  void addLaunch(Row y, Row x, Row p, int64_t n) {
    ops.push_back({0, 0, std::ssize(integers)});
    integers.insert(integers.end(), {1, 4, 0, 3, y, x, p, 1, n});
  }
  CelStatus create() {
    program = {programVersion,
               std::ssize(buffers),
               2,
               1,
               0,
               4,
               buffers.data(),
               streams.data(),
               ops.data(),
               nullptr,
               &kernelName,
               integers.data(),
               strings.data()};
    return celInstanceCreate(&program, &instance);
  }

  template <typename Array> DeviceMemory put(const Array &array) {
    DeviceMemory memory;
    size_t bytes = std::span(array).size_bytes();
    EXPECT_EQ(gpu->allocate(bytes, memory), CEL_OK);
    EXPECT_EQ(gpu->upload(memory.get(), array.data(), bytes), CEL_OK);
    return memory;
  }
  CelStatus bind(const DeviceMemory &p) {
    return celInstanceBind(instance, "add", p.get(), sizeof(Values));
  }
  Values run(const DeviceMemory &x, const DeviceMemory &y) {
    void *in = x.get(), *out = y.get();
    Values result{};
    EXPECT_EQ(celInstanceRun(instance, &in, &out), CEL_OK) << celLastError();
    EXPECT_EQ(gpu->download(result.data(), out, sizeof result), CEL_OK);
    return result;
  }

  template <typename Real> void checkPatch(std::mt19937 &random, int64_t rank);

  Device *gpu = nullptr;
  CelInstance *instance = nullptr;
  CelProgram program{};
  std::vector<Buffer> buffers;
  std::array<Stream, 2> streams{{{0, 1, 1, 0, 1, 0, 1}, {1, 1, 1, 0, 0, 1, 3}}};
  std::vector<Op> ops;
  std::vector<int64_t> integers{P};
  int64_t kernelName = 0;
  std::string strings = std::string("add") + '\0' + ptx;
};
} // namespace

TEST_F(GpuTest, PreparesOnceForEachBindingAndNeverMixesContents) {
  ASSERT_EQ(create(), CEL_OK) << celLastError();
  DeviceMemory x = put(Values{0, 1, 2, 3}), y = put(Values{}),
               p = put(Values{0, 0, 1, 1});
  ASSERT_EQ(bind(p), CEL_OK);
  EXPECT_EQ(run(x, y), (Values{62, 63, 69, 70}));
  ASSERT_EQ(gpu->zero(p.get(), sizeof(Values)), CEL_OK);
  uint64_t before = standInCount("launches");
  EXPECT_EQ(run(x, y), (Values{62, 63, 69, 70}));
  EXPECT_EQ(standInCount("launches") - before, 3U);
  ASSERT_EQ(bind(p), CEL_OK);
  EXPECT_EQ(run(x, y), (Values{62, 63, 64, 65}));
}

TEST_F(GpuTest, GraphsFollowTheArrays) {
  ASSERT_EQ(create(), CEL_OK) << celLastError();
  DeviceMemory y = put(Values{}), p = put(Values{});
  ASSERT_EQ(bind(p), CEL_OK);
  std::vector<DeviceMemory> xs;
  for (int64_t i = 0; i < 100; ++i)
    xs.push_back(put(Values{i, i, i, i}));
  auto countGraphs = [&](int64_t first, int64_t period, int64_t rounds) {
    uint64_t before = standInCount("graph_launches");
    for (int64_t call = 0; call < period * rounds; ++call)
      EXPECT_EQ(run(xs[first + call % period], y)[3],
                62 + first + call % period);
    return standInCount("graph_launches") - before;
  };
  EXPECT_EQ(countGraphs(0, 3, 10), 3U * 8);
  EXPECT_EQ(countGraphs(3, 97, 3), 0U);
  EXPECT_EQ(countGraphs(0, 3, 3), 3U);
}

TEST_F(GpuTest, RefusesWhatTheDeviceCannotHold) {
  integers[ops[2].indices + 2] = 1 << 20;
  EXPECT_TRUE(failsWith(create(), "kernel add needs 1048576 bytes of shared"));
  buffers[U].bytes = int64_t{1} << 40;
  EXPECT_TRUE(
      failsWith(create(), "the plan needs 1.0 TiB of memory, but cuda:0"));
}

TEST_F(GpuTest, SaysWhichLaunchOrModuleIsBad) {
  integers[ops[2].indices + 1] = 2048;
  ASSERT_EQ(create(), CEL_OK) << celLastError();
  DeviceMemory x = put(Values{}), y = put(Values{});
  ASSERT_EQ(bind(x), CEL_OK);
  void *in = x.get(), *out = y.get();
  EXPECT_TRUE(failsWith(celInstanceRun(instance, &in, &out),
                        "cannot launch kernel add on cuda:0"));
  celInstanceDestroy(instance);
  strings += "nonsense";
  EXPECT_TRUE(failsWith(create(), "cannot load the kernels on cuda:0"));
}

template <typename Real>
void GpuTest::checkPatch(std::mt19937 &random, int64_t rank) {
  std::vector<int64_t> box(3 + 2 * rank);
  int64_t size = 1, count = 1, offset = 0;
  for (int64_t axis = rank; axis-- > 0;) {
    int64_t extent = 1 + random() % (rank == 1 ? 400 : 3),
            step = 1 + random() % 2;
    box[3 + 2 * axis] = extent;
    box[4 + 2 * axis] = step * size;
    offset += size;
    size *= extent * step + 1;
    count *= extent;
  }
  std::ranges::copy(std::array<int64_t, 3>{sizeof(Real), offset, rank},
                    box.begin());
  std::vector<Real> field(size, 0.5), values(count), found(size);
  std::iota(values.begin(), values.end(), 1);
  DeviceMemory onGpu = put(field);
  ASSERT_EQ(gpu->addPatch(onGpu.get(), put(values).get(), box.data()), CEL_OK)
      << celLastError();
  ASSERT_EQ(gpu->download(found.data(), onGpu.get(), size * sizeof(Real)),
            CEL_OK);
  addPatch(field.data(), values.data(), box.data());
  EXPECT_EQ(found, field);
}

TEST_F(GpuTest, PatchesAsTheHostDoes) {
  std::mt19937 random(1);
  for (int64_t trial = 0; trial < 18; ++trial) {
    checkPatch<float>(random, 1 + trial % 6);
    checkPatch<double>(random, 1 + trial % 6);
  }
}
