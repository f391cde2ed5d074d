//===- CpuFeatures.cpp - Checks the instruction sets that code needs ------===//

#include "cel/Runtime/CpuFeatures.h"

#include "cel/Runtime/Status.h"

#include <sstream>

#ifdef __x86_64__
#include <sys/platform/x86.h>
#endif

static bool isUsable([[maybe_unused]] const std::string &feature) {
#ifdef __x86_64__
#define CEL_ASK_GLIBC(name, glibcName)                                         \
  if (feature == (name))                                                       \
    return CPU_FEATURE_ACTIVE(glibcName);
  CEL_X86_FEATURES(CEL_ASK_GLIBC)
#endif
  return false;
}

CelStatus cel::runtime::checkCpuFeatures(const char *features) {
  if (!features || !*features)
    return CEL_OK;
  std::istringstream list(features);
  std::string missing;
  for (std::string feature; std::getline(list, feature, ',');)
    if (!isUsable(feature))
      missing += (missing.empty() ? "" : ", ") + feature;
  if (missing.empty())
    return CEL_OK;
  return fail(CEL_INVALID_ARGUMENT,
              "the program uses instructions that this CPU lacks (" + missing +
                  "); compile it again for this CPU or an older one");
}
