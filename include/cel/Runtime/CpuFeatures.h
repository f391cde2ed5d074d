//===- CpuFeatures.h - The extensions that objects may use ------*- C++ -*-===//

#ifndef CEL_RUNTIME_CPUFEATURES_H
#define CEL_RUNTIME_CPUFEATURES_H

#include "cel-c/Runtime.h"

/// Extensions of x86-64, by LLVM's name and glibc's. The compiler gives an
/// object no others, so the runtime can check all that it needs.
#define CEL_X86_FEATURES(FEATURE)                                              \
  FEATURE("sse3", SSE3)                                                        \
  FEATURE("ssse3", SSSE3)                                                      \
  FEATURE("sse4.1", SSE4_1)                                                    \
  FEATURE("sse4.2", SSE4_2)                                                    \
  FEATURE("popcnt", POPCNT)                                                    \
  FEATURE("avx", AVX)                                                          \
  FEATURE("avx2", AVX2)                                                        \
  FEATURE("fma", FMA)                                                          \
  FEATURE("f16c", F16C)                                                        \
  FEATURE("bmi", BMI1)                                                         \
  FEATURE("bmi2", BMI2)                                                        \
  FEATURE("lzcnt", LZCNT)                                                      \
  FEATURE("avx512f", AVX512F)                                                  \
  FEATURE("avx512bw", AVX512BW)                                                \
  FEATURE("avx512cd", AVX512CD)                                                \
  FEATURE("avx512dq", AVX512DQ)                                                \
  FEATURE("avx512vl", AVX512VL)                                                \
  FEATURE("avx512vpopcntdq", AVX512_VPOPCNTDQ)

namespace cel::runtime {

/// Refuses a list such as "avx2,fma" unless this CPU has all of it.
CelStatus checkCpuFeatures(const char *features);

} // namespace cel::runtime

#endif // CEL_RUNTIME_CPUFEATURES_H
