//===- GpuPatch.cpp - Adds values to a box of a field on a GPU ------------===//

#include "Gpu.h"

#include <span>

using namespace cel::runtime;
using cuda::driver;

/// The kernel takes a box of this rank. The host loops over further axes.
static constexpr size_t kernelAxes = 4;
static constexpr unsigned blockThreads = 128;

/// Thread `i` adds `values[i]` to its own element. The parameters after `count`
/// are the extent and the stride in bytes of each axis, innermost first.
static std::string writeKernel(const std::string &real, int bytes) {
  std::string parameters, walk;
  for (size_t axis = 0; axis < kernelAxes; ++axis) {
    std::string n = std::to_string(axis);
    parameters += ", .param .u64 extent" + n + ", .param .u64 stride" + n;
    walk += "  ld.param.u64 %n, [extent" + n + "];\n" +
            "  ld.param.u64 %s, [stride" + n + "];\n" +
            "  rem.u64 %j, %i, %n;\n"
            "  div.u64 %i, %i, %n;\n"
            "  mad.lo.s64 %to, %j, %s, %to;\n";
  }
  return ".visible .entry patch_" + real +
         "(.param .u64 field, .param .u64 values, .param .u64 count" +
         parameters + ")\n{\n  .reg ." + real + " %a, %b;" + R"(
  .reg .pred %past;
  .reg .b32 %block, %size, %thread;
  .reg .b64 %i, %j, %n, %s, %to, %from;
  mov.u32 %block, %ctaid.x;
  mov.u32 %size, %ntid.x;
  mov.u32 %thread, %tid.x;
  mul.wide.u32 %i, %block, %size;
  cvt.u64.u32 %j, %thread;
  add.s64 %i, %i, %j;
  ld.param.u64 %n, [count];
  setp.ge.u64 %past, %i, %n;
  @%past bra done;
  ld.param.u64 %to, [field];
  ld.param.u64 %from, [values];
  cvta.to.global.u64 %to, %to;
  cvta.to.global.u64 %from, %from;
  mad.lo.s64 %from, %i, )" +
         std::to_string(bytes) + ", %from;\n" + walk + "  ld.global." + real +
         " %a, [%to];\n  ld.global." + real + " %b, [%from];\n  add.rn." +
         real + " %a, %a, %b;\n  st.global." + real +
         " [%to], %a;\ndone:\n  ret;\n}\n";
}

static std::string writeModule() {
  return ".version 6.3\n.target sm_75\n.address_size 64\n" +
         writeKernel("f32", sizeof(float)) + writeKernel("f64", sizeof(double));
}

namespace {
struct Patcher {
  /// `axes` holds an extent and a stride for each axis.
  cuda::Result add(int64_t field, std::span<const int64_t> axes);

  const Gpu &gpu;
  cuda::Function function;
  int64_t realBytes;
  int64_t values; ///< The address of the first one that is not yet used.
};
} // namespace

cuda::Result Patcher::add(int64_t field, std::span<const int64_t> axes) {
  if (axes.size() > 2 * kernelAxes) {
    for (int64_t i = 0; i < axes[0]; ++i)
      if (cuda::Result result =
              add(field + i * axes[1] * realBytes, axes.subspan(2)))
        return result;
    return cuda::Success;
  }
  std::array<int64_t, 3 + 2 * kernelAxes> words{field, values, 1};
  int64_t &count = words[2];
  for (size_t i = 0; i < 2 * kernelAxes; i += 2) {
    bool exists = i < axes.size();
    words[3 + i] = exists ? axes[axes.size() - i - 2] : 1;
    words[4 + i] = exists ? axes[axes.size() - i - 1] * realBytes : 0;
    count *= words[3 + i];
  }
  if (count == 0)
    return cuda::Success;
  values += count * realBytes;
  std::array<void *, words.size()> arguments;
  for (size_t i = 0; i < words.size(); ++i)
    arguments[i] = &words[i];
  auto blocks = static_cast<unsigned>((count - 1) / blockThreads + 1);
  return gpu.launch(
      {function, {blocks, 1, 1}, {blockThreads, 1, 1}, 0, arguments.data()});
}

CelStatus Gpu::addPatch(void *field, const void *values, const int64_t *box) {
  return enter([&] {
    if (std::scoped_lock lock(patchMutex); !patchModule)
      if (CelStatus status = load(writeModule().c_str(), patchModule))
        return status;
    Patcher patcher{*this, nullptr, box[0], reinterpret_cast<int64_t>(values)};
    if (CelStatus status = check(driver.getFunction(
            &patcher.function, patchModule.get(),
            box[0] == sizeof(float) ? "patch_f32" : "patch_f64")))
      return status;
    return check(patcher.add(reinterpret_cast<int64_t>(field) + box[1] * box[0],
                             std::span(box + 3, 2 * box[2])));
  });
}
