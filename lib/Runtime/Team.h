//===- Team.h - Runs work on a team of OpenMP threads -----------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_TEAM_H
#define CEL_LIB_RUNTIME_TEAM_H

#include "Host.h"

#include <cstdlib>
#include <omp.h>

// OpenMP's own synchronisation is invisible to the sanitizer.
#if __has_feature(thread_sanitizer)
#include <sanitizer/tsan_interface.h>
#define CEL_ANNOTATE(order, address) __tsan_##order(address)
#else
#define CEL_ANNOTATE(order, address) static_cast<void>(address)
#endif

#ifdef CEL_LIBGOMP
// Cross toolchains have only libgomp, which Clang's pragmas cannot target.
// NOLINTNEXTLINE(custom-value-naming)
extern "C" void GOMP_parallel(void (*)(void *), void *, unsigned, unsigned);
#endif

namespace cel::runtime {

/// Calls `work(thread, team)` on each thread of a team of at most `threads`.
/// The caller is thread 0.
template <typename Work> void runOnTeam(int threads, const Work &work) {
  threads = limitTeam(threads);
  if (threads <= 1)
    return work(0, 1);
#ifdef CEL_LIBGOMP
  auto run = [](void *work) {
    (*static_cast<Work *>(work))(omp_get_thread_num(), omp_get_num_threads());
  };
  GOMP_parallel(run, const_cast<Work *>(&work), threads, 0);
#else
  static const bool userChoseWait =
      std::getenv("OMP_WAIT_POLICY") || std::getenv("KMP_BLOCKTIME");
  char fork, join;
  CEL_ANNOTATE(release, &fork);
#pragma omp parallel num_threads(threads)
  {
    CEL_ANNOTATE(acquire, &fork);
    // By default, idle workers spin for 200 ms. A shorter time that is set
    // inside the region does not affect the host program's regions.
    if (!userChoseWait && omp_get_num_threads() > 1)
      kmp_set_blocktime(2);
    work(omp_get_thread_num(), omp_get_num_threads());
    CEL_ANNOTATE(release, &join);
  }
  CEL_ANNOTATE(acquire, &join);
#endif
}

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_TEAM_H
