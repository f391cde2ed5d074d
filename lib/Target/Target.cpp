//===- Target.cpp - The CPU that code is compiled for ---------------------===//

#include "cel/Target/Target.h"

#include "cel/Runtime/CpuFeatures.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <cstdlib>
#include <cstring>
#include <gnu/libc-version.h>
#include <unistd.h>

using namespace llvm;
using mlir::cel::SetTargetPassOptions;
using mlir::cel::Target;
using Features = StringMap<bool>;

#define CEL_LLVM_NAME(name, glibcName) name,
static constexpr StringLiteral checkable[] = {CEL_X86_FEATURES(CEL_LLVM_NAME)};

static constexpr StringLiteral x86Examples =
    "'x86-64', 'x86-64-v3' or 'znver4'";

static std::optional<Features> getX86Features(StringRef cpu) {
  if (X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None)
    return std::nullopt;
  SmallVector<StringRef> listed;
  X86::getFeaturesForCPU(cpu, listed);
  Features enabled;
  for (StringRef feature : listed) {
    enabled[feature] = true;
    X86::updateImpliedFeatures(feature, /*Enabled=*/true, enabled);
  }
  return enabled;
}

static void planForVectors(Target &target, int bits) {
  target.machine.vectorBits = bits;
  target.machine.vectorRegisters = bits == 512 ? 32 : 16;
}

static void setX86Vectors(Target &target, const Features &enabled) {
  target.vectorBits = enabled.lookup("avx512f") ? 512
                      : enabled.lookup("avx2")  ? 256
                                                : 128;
  target.machine.mathBits = target.vectorBits;
  planForVectors(target, target.vectorBits);
}

/// LLVM knows no cache sizes, so a CPU that is only named keeps the defaults.
static void setHostCaches(SetTargetPassOptions &machine) {
  // A small L2 spills into the core's share of L3, which costs less than the
  // barriers that smaller tiles would need.
  constexpr int64_t coresPerSharedCache = 16;
  int64_t own = sysconf(_SC_LEVEL2_CACHE_SIZE),
          shared = std::max<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 0);
  if (own > 0)
    machine.cacheBytes = std::max(
        own, std::min(machine.cacheBytes, own + shared / coresPerSharedCache));
  // A server's last level is shared with other processes and other guests.
  if (shared > 0)
    machine.sharedCacheBytes = std::min(shared, machine.sharedCacheBytes);
}

static const Target &getHost() {
  static const Target host = [] {
    Target target;
    target.triple = Triple(sys::getProcessTriple());
    target.cpu = sys::getHostCPUName();
    Features all = sys::getHostCPUFeatures();
    for (const auto &feature : all)
      target.features.push_back((feature.second ? "+" : "-") +
                                feature.first().str());
    sort(target.features);
    setX86Vectors(target, all);
    setHostCaches(target.machine);
    // An older libmvec lacks most of the functions.
    if (strverscmp(gnu_get_libc_version(), "2.35") < 0)
      target.machine.mathBits = 0;
    return target;
  }();
  return host;
}

static Expected<Target> getRunnable(StringRef cpu) {
  if (cpu.empty())
    return getHost();
  std::optional<Features> enabled = getX86Features(cpu);
  if (!enabled)
    return createStringError("unknown CPU '" + cpu +
                             "'; expected LLVM's name for one, such as " +
                             x86Examples);
  SmallVector<StringRef> missing;
  for (StringRef feature : getHost().features)
    if (feature.consume_front("-") && enabled->lookup(feature))
      missing.push_back(feature);
  if (!missing.empty())
    return createStringError("code for CPU '" + cpu +
                             "' cannot run on this machine, which lacks " +
                             join(missing, ", "));
  Target target;
  target.triple = getHost().triple;
  target.cpu = cpu;
  setX86Vectors(target, *enabled);
  return target;
}

static bool applyOption(Target &target, StringRef option) {
  auto [name, digits] = option.split('=');
  int value = 0;
  if (digits.getAsInteger(10, value) || value < 1)
    return false;
  if (name == "bits" && is_contained({128, 256, 512}, value))
    planForVectors(target, value);
  else if (name == "scale")
    target.machine.scale = value;
  else if (name == "cache")
    target.machine.cacheBytes = int64_t{value} << 10;
  else
    return false;
  return true;
}

Expected<Target> Target::forJit(StringRef text) {
  if (text.empty())
    text = std::getenv("CEL_CPU");
  SmallVector<StringRef> parts;
  text.split(parts, ',');
  Expected<Target> target = getRunnable(parts.front());
  if (!target || parts.size() == 1)
    return target;
  // A plan that options describe is the same on every machine.
  target->machine.cacheBytes = SetTargetPassOptions().cacheBytes;
  target->machine.sharedCacheBytes = SetTargetPassOptions().sharedCacheBytes;
  for (StringRef option : drop_begin(parts))
    if (!applyOption(*target, option))
      return createStringError("unknown option '" + option +
                               "' of the CPU; expected bits=128, 256 or 512, "
                               "scale=N, or cache=KIB");
  return target;
}

static Error refuseCpu(const Target &target, StringRef examples) {
  return createStringError(
      "unknown CPU '" + target.cpu + "' for " + target.triple.getArchName() +
      "; expected LLVM's name for one, such as " + examples);
}

static Expected<Target> completeX86(Target target, bool isHost) {
  if (target.cpu.empty() || target.cpu == "generic")
    target.cpu = "x86-64";
  std::optional<Features> enabled =
      isHost ? sys::getHostCPUFeatures() : getX86Features(target.cpu);
  if (!enabled)
    return refuseCpu(target, x86Examples);
  for (StringRef feature : checkable)
    if (enabled->lookup(feature))
      target.features.push_back(("+" + feature).str());
  setX86Vectors(target, *enabled);
  return target;
}

/// NEON is part of the baseline, and nothing else is used.
static Expected<Target> completeAArch64(Target target) {
  if (target.cpu.empty())
    target.cpu = "generic";
  if (!AArch64::parseCpu(target.cpu))
    return refuseCpu(target, "'generic', 'cortex-a72' or 'neoverse-n1'");
  target.machine.vectorBits = target.vectorBits;
  target.machine.mathBits = 0;
  return target;
}

Expected<Target> Target::forObject(StringRef tripleName, StringRef cpu) {
  Triple host(sys::getProcessTriple());
  Triple given =
      tripleName.empty() ? host : Triple(Triple::normalize(tripleName));
  if (!is_contained({Triple::x86_64, Triple::aarch64}, given.getArch()) ||
      !is_contained({Triple::Linux, Triple::UnknownOS}, given.getOS()) ||
      !is_contained({Triple::GNU, Triple::UnknownEnvironment},
                    given.getEnvironment()))
    return createStringError(
        "unsupported triple '" + tripleName +
        "'; expected x86_64-linux-gnu or aarch64-linux-gnu");

  bool isHost =
      given.getArch() == host.getArch() && (cpu.empty() || cpu == "native");
  Target target;
  target.triple = Triple(Triple::getArchTypeName(given.getArch()), "unknown",
                         "linux", "gnu");
  target.cpu = isHost ? sys::getHostCPUName() : cpu;
  if (isHost)
    setHostCaches(target.machine);
  return given.isX86() ? completeX86(std::move(target), isHost)
                       : completeAArch64(std::move(target));
}
