//===- Target.cpp - The CPU that code is compiled for ---------------------===//

#include "cel/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;
using mlir::cel::Target;

static Target makeTarget(StringRef cpu, std::string features,
                         ArrayRef<StringRef> enabled) {
  // LLVM's list for a CPU leaves out avx512f where other features imply it.
  if (is_contained(enabled, "avx512f") || is_contained(enabled, "avx512vl"))
    return {cpu.str(), std::move(features), 512, 32};
  int bits = is_contained(enabled, "avx2") ? 256 : 128;
  return {cpu.str(), std::move(features), bits, 16};
}

const Target &Target::getHost() {
  static const Target host = [] {
    StringMap<bool> all = sys::getHostCPUFeatures();
    SmallVector<std::string> features;
    SmallVector<StringRef> enabled;
    for (const auto &feature : all) {
      features.push_back((feature.second ? "+" : "-") + feature.first().str());
      if (feature.second)
        enabled.push_back(feature.first());
    }
    sort(features);
    return makeTarget(sys::getHostCPUName(), join(features, ","), enabled);
  }();
  return host;
}

static Expected<Target> getCpu(StringRef cpu) {
  if (cpu.empty())
    return Target::getHost();
  if (X86::parseArchX86(cpu, /*Only64Bit=*/true) == X86::CK_None)
    return createStringError("unknown CPU '" + cpu +
                             "'; expected LLVM's name for one, such as "
                             "'x86-64', 'x86-64-v3' or 'znver4'");
  SmallVector<StringRef> enabled;
  X86::getFeaturesForCPU(cpu, enabled);
  StringMap<bool> host = sys::getHostCPUFeatures();
  SmallVector<StringRef> missing;
  for (StringRef feature : enabled)
    if (host.contains(feature) && !host[feature])
      missing.push_back(feature);
  if (!missing.empty())
    return createStringError("code for CPU '" + cpu +
                             "' cannot run on this machine, which lacks " +
                             join(missing, ", "));
  return makeTarget(cpu, "", enabled);
}

static bool applyOption(Target &target, StringRef option) {
  auto [name, digits] = option.split('=');
  int value = 0;
  if (digits.getAsInteger(10, value) || value < 1)
    return false;
  if (name == "scale") {
    target.scale = value;
    return true;
  }
  target.plannedBits = value;
  target.vectorRegisters = value == 512 ? 32 : 16;
  return name == "bits" && is_contained({128, 256, 512}, value);
}

Expected<Target> Target::get(StringRef text) {
  if (text.empty())
    text = std::getenv("CEL_CPU");
  SmallVector<StringRef> parts;
  text.split(parts, ',');
  Expected<Target> target = getCpu(parts.front());
  for (StringRef option : drop_begin(parts))
    if (target && !applyOption(*target, option))
      return createStringError("unknown option '" + option +
                               "' of the CPU; expected bits=128, 256 or 512, "
                               "or scale=N");
  return target;
}
