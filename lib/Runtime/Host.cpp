//===- Host.cpp - Limits on this process's cores and memory ---------------===//

#include "Host.h"

#include "Affinity.h"
#include "cel-c/Runtime.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <mutex>
#include <pthread.h>
#include <span>
#include <sstream>
#include <sys/mman.h>
#include <unistd.h>

using namespace cel::runtime;

/// "max", -1 and a missing file all mean that there is no limit.
static double readLimit(std::istream &&in) {
  double limit = 0;
  return in >> limit && limit > 0 ? limit : INFINITY;
}

static void tighten(GroupLimits &limits, const std::string &folder) {
  for (const char *name : {"/memory.max", "/memory.limit_in_bytes"})
    limits.bytes =
        std::min(limits.bytes, readLimit(std::ifstream(folder + name)));

  double quota = 0, period = 0;
  if (!(std::ifstream(folder + "/cpu.max") >> quota >> period)) {
    quota = readLimit(std::ifstream(folder + "/cpu.cfs_quota_us"));
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (period > 0)
    limits.cores = std::min(limits.cores, quota / period);
}

GroupLimits cel::runtime::readGroupLimits(const std::string &root) {
  GroupLimits limits{INFINITY, INFINITY};
  std::ifstream groups(root + "/proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(groups, id, ':') &&
         std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (!controllers.empty() && controllers != "memory" &&
        !controllers.starts_with("cpu"))
      continue;
    std::string mount = root + "/sys/fs/cgroup/";
    mount += controllers;
    for (size_t end = path.size(); end != std::string::npos;
         end = path.rfind('/')) {
      path.resize(end);
      tighten(limits, mount + path);
    }
  }
  return limits;
}

/// Returns the first number in OMP_NUM_THREADS, or 0. libomp aborts if the
/// value is not a list of numbers, as when a batch script leaves it empty, so
/// this also removes such a value from the environment.
static int takeRequestedThreads() {
  const char *text = std::getenv("OMP_NUM_THREADS");
  if (!text)
    return 0;
  int first = 0;
  std::istringstream list(text + std::string(","));
  for (char comma = 0; list.peek() != EOF;) {
    int16_t threads = 0;
    if (!(list >> threads >> comma) || threads < 1 || comma != ',') {
      unsetenv("OMP_NUM_THREADS");
      return 0;
    }
    first = first ? first : threads;
  }
  return first;
}

int cel::runtime::usableCores() {
  takeRequestedThreads(); // Must precede any call into OpenMP.
  double cores =
      std::min<double>(countAllowedCpus(), std::ceil(readGroupLimits().cores));
  return std::clamp(static_cast<int>(cores), 1, maxCores);
}

/// Returns how many of `count` threads can be alive at once. It finds out by
/// starting them, each with as much address space as an OpenMP worker needs.
static int tryThreads(int count) {
  pthread_attr_t options;
  pthread_attr_init(&options);
  size_t bytes = 0;
  pthread_attr_getstacksize(&options, &bytes);
  // Each worker calls malloc, for which glibc reserves an arena of this size.
  bytes += size_t{64} << 20;
  struct Trial {
    void *stack;
    pthread_t thread;
  };
  std::array<Trial, maxCores> trials;
  std::mutex gate;
  auto wait = [](void *gate) -> void * {
    std::scoped_lock lock(*static_cast<std::mutex *>(gate));
    return nullptr;
  };

  int started = 0;
  for (std::scoped_lock lock(gate); started < std::min(count, maxCores);
       ++started) {
    // Map the stack here, because glibc caches its own stacks after a join.
    auto &[stack, thread] = trials[started];
    stack =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
      break;
    if (pthread_attr_setstack(&options, stack, bytes) != 0 ||
        pthread_create(&thread, &options, wait, &gate) != 0) {
      munmap(stack, bytes);
      break;
    }
  }
  for (auto [stack, thread] : std::span(trials).first(started)) {
    pthread_join(thread, nullptr);
    munmap(stack, bytes);
  }
  pthread_attr_destroy(&options);
  return started;
}

int cel::runtime::limitTeam(int threads) {
  // OpenMP keeps a team for each thread that has started one.
  static thread_local int granted = 1;
  // Probe for one extra thread, so that the process keeps one in reserve.
  if (threads > granted)
    granted += std::max(tryThreads(threads - granted + 1) - 1, 0);
  return std::min(threads, granted);
}

double cel::runtime::usableBytes() {
  return std::min(static_cast<double>(sysconf(_SC_PHYS_PAGES)) *
                      static_cast<double>(sysconf(_SC_PAGESIZE)),
                  readGroupLimits().bytes);
}

int celDefaultThreads() {
  if (int threads = takeRequestedThreads())
    return std::min(threads, maxCores);
  return usableCores();
}
