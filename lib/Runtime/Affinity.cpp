//===- Affinity.cpp - The CPUs that this process was given ----------------===//

#include "Affinity.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <dlfcn.h>
#include <link.h>
#include <omp.h>
#include <sched.h>
#include <string>
#include <vector>

static bool isPinningAsked() {
  return std::ranges::any_of(
      std::array{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                 "KMP_AFFINITY"},
      [](const char *name) { return std::getenv(name) != nullptr; });
}

/// The paths of the OpenMP runtimes that other libraries have loaded.
static std::vector<std::string> findOtherRuntimes() {
  std::vector<std::string> files;
  dl_iterate_phdr(
      [](dl_phdr_info *file, size_t, void *found) {
        std::string path = file->dlpi_name;
        std::string name = path.substr(path.rfind('/') + 1);
        if (name.starts_with("libgomp") || name.starts_with("libiomp") ||
            name.starts_with("libomp"))
          static_cast<std::vector<std::string> *>(found)->push_back(path);
        return 0;
      },
      &files);
  return files;
}

static void addPlaces(void *runtime, cpu_set_t &mask) {
  auto countPlaces = reinterpret_cast<decltype(&omp_get_num_places)>(
      dlsym(runtime, "omp_get_num_places"));
  auto countCpus = reinterpret_cast<decltype(&omp_get_place_num_procs)>(
      dlsym(runtime, "omp_get_place_num_procs"));
  auto listCpus = reinterpret_cast<decltype(&omp_get_place_proc_ids)>(
      dlsym(runtime, "omp_get_place_proc_ids"));
  if (!countPlaces || !countCpus || !listCpus)
    return;
  for (int place = 0; place < countPlaces(); ++place) {
    std::vector<int> cpus(countCpus(place));
    listCpus(place, cpus.data());
    for (int cpu : cpus)
      CPU_SET(cpu, &mask);
  }
}

/// Initialises OpenMP and returns its CPU count. OpenMP takes the calling
/// thread's affinity mask to be the process's. If another OpenMP runtime has
/// pinned that thread, the full mask is recovered from that runtime's places.
static int startPinnedOpenMP() {
  // Clang would hoist a direct call above the change of mask.
  int (*volatile start)() = omp_get_num_procs;
  cpu_set_t pinned;
  if (sched_getaffinity(0, sizeof pinned, &pinned) != 0)
    return start();
  cpu_set_t all = pinned;
  for (const std::string &file : findOtherRuntimes())
    if (void *runtime = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      addPlaces(runtime, all);
      dlclose(runtime);
    }
  if (CPU_EQUAL(&all, &pinned))
    return start();
  sched_setaffinity(0, sizeof all, &all);
  int cpus = start();
  sched_setaffinity(0, sizeof pinned, &pinned);
  return cpus;
}

int cel::runtime::countAllowedCpus() {
  if (cpu_set_t mask;
      !isPinningAsked() && sched_getaffinity(0, sizeof mask, &mask) == 0)
    return CPU_COUNT(&mask);
  static const int cpus = startPinnedOpenMP();
  return cpus;
}
