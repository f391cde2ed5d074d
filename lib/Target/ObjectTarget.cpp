//===- ObjectTarget.cpp - The machine that an object is for ---------------===//

#include "cel/Target/ObjectTarget.h"

#include "cel/Runtime/CpuFeatures.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace llvm;
using mlir::cel::ObjectTarget;

#define CEL_LLVM_NAME(name, glibcName) name,
static constexpr StringLiteral checkable[] = {CEL_X86_FEATURES(CEL_LLVM_NAME)};

static Error refuseCpu(const ObjectTarget &target, StringRef examples) {
  return createStringError(
      "unknown CPU '" + target.cpu + "' for " + target.triple.getArchName() +
      "; expected LLVM's name for one, such as " + examples);
}

static Expected<ObjectTarget> completeX86(ObjectTarget target, bool isHost) {
  StringMap<bool> enabled;
  if (isHost) {
    enabled = sys::getHostCPUFeatures();
  } else {
    if (target.cpu.empty() || target.cpu == "generic")
      target.cpu = "x86-64";
    if (X86::parseArchX86(target.cpu, /*Only64Bit=*/true) == X86::CK_None)
      return refuseCpu(target, "'x86-64', 'x86-64-v3' or 'znver4'");
    SmallVector<StringRef> features;
    X86::getFeaturesForCPU(target.cpu, features);
    for (StringRef feature : features) {
      enabled[feature] = true;
      X86::updateImpliedFeatures(feature, /*Enabled=*/true, enabled);
    }
  }
  for (StringRef feature : checkable)
    if (enabled.lookup(feature))
      target.features.emplace_back(feature);
  if (enabled.lookup("avx512f")) {
    target.vectorBits = 512;
    target.vectorRegisters = 32;
  } else if (enabled.lookup("avx2")) {
    target.vectorBits = 256;
  }
  return target;
}

/// NEON is part of the baseline, and nothing else is used.
static Expected<ObjectTarget> completeAArch64(ObjectTarget target) {
  if (target.cpu.empty())
    target.cpu = "generic";
  if (!AArch64::parseCpu(target.cpu))
    return refuseCpu(target, "'generic', 'cortex-a72' or 'neoverse-n1'");
  target.vectorRegisters = 32;
  return target;
}

Expected<ObjectTarget> ObjectTarget::get(StringRef tripleName, StringRef cpu) {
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
  ObjectTarget target;
  target.triple = Triple(Triple::getArchTypeName(given.getArch()), "unknown",
                         "linux", "gnu");
  target.cpu = isHost ? sys::getHostCPUName() : cpu;
  return given.isX86() ? completeX86(std::move(target), isHost)
                       : completeAArch64(std::move(target));
}
