//===- LaunchCalls.cpp - Modules, launches and graphs ---------------------===//

#include "Driver.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

using namespace standin;
using std::to_string;

namespace {
/// CUDA_KERNEL_NODE_PARAMS_v1.
struct LaunchRequest {
  Handle function;
  std::array<unsigned, 3> grid, block;
  unsigned dynamicBytes;
  char **arguments;
  void **extra;
};

struct Node {
  Handle function;
  Launch launch;
  std::vector<Handle> dependencies;
};

using Graph = std::map<Handle, Node>;
} // namespace

static auto &modules = *new Handles<Module>;
/// A function goes with its module.
static auto &functions = *new Handles<std::weak_ptr<Kernel>>;
static auto &graphs = *new Handles<Graph>;
static auto &executables = *new Handles<std::shared_ptr<std::vector<Node>>>;

/// Ten times the newest version of PTX that the driver reads.
static Word newestPTX() {
  Word major = Settings::driverVersion() / 1000;
  Word minor = Settings::driverVersion() % 1000 / 10;
  if (major < 11)
    return 63 + minor;
  return 10 * (major - 4) + minor - (major == 12 && minor > 5);
}

static Handle load(const char *ptx) {
  Word number = driver.counts["modules"]++;
  if (const char *folder = std::getenv("STAND_IN_DUMP"))
    std::ofstream(std::string(folder) + "/" + to_string(number) + ".ptx")
        << ptx;
  Module module = parseModule(ptx, driver.heap);
  require(module.version <= newestPTX(), Code::UnsupportedPTXVersion,
          "the PTX is newer than the driver");
  require(module.target <= Settings::capability(), Code::InvalidPTX,
          "the PTX is for a newer device");
  return modules.add(std::move(module));
}

static std::shared_ptr<Kernel> findKernel(Handle function) {
  require(!functions[function].expired(), Code::InvalidHandle,
          "a function whose module was unloaded");
  return functions[function].lock();
}

/// Checks a request, and copies its arguments.
static Launch prepare(const LaunchRequest &request) {
  std::shared_ptr<const Kernel> kernel = findKernel(request.function);
  auto [gridX, gridY, gridZ] = request.grid;
  auto [x, y, z] = request.block;
  auto check = [&](bool holds, const char *fault) {
    if (!holds)
      fail(Code::InvalidValue, "kernel " + kernel->name + ": " + fault);
  };
  Word threads = Word(x) * y * z;
  check(gridX && gridY && gridZ && gridX < 1u << 31 && gridY < 1 << 16 &&
            gridZ < 1 << 16,
        "a grid that is empty or too large");
  check(threads && threads <= std::min<Word>(kernel->maxThreads, 1024) &&
            z <= 64 &&
            (!kernel->requiredThreads || threads == kernel->requiredThreads),
        "a number of threads that is not allowed");
  check(request.dynamicBytes <= kernel->maxDynamicBytes,
        "more shared memory than its attribute allows");
  check(!request.extra && (request.arguments || kernel->parameters.empty()),
        "arguments that are not passed as a list");

  Launch launch{
      kernel, {gridX, gridY, gridZ}, {x, y, z}, request.dynamicBytes, {}};
  char **argument = request.arguments;
  for (const Kernel::Parameter &parameter : kernel->parameters) {
    std::vector<Word> words(parameter.slots.size());
    std::memcpy(words.data(), *argument++, parameter.size);
    for (size_t i = 0; i < words.size(); ++i)
      launch.arguments.emplace_back(parameter.slots[i], words[i]);
  }
  return launch;
}

static void run(const Launch &launch) {
  if (driver.launchesUntilFault && !(*driver.launchesUntilFault)--)
    fail(Code::LaunchFailed,
         "kernel " + launch.kernel->name + ": a planted fault");
  Work work;
  execute(launch, driver.heap, work);
  driver.counts["instructions"] += work.instructions;
  driver.counts["global_bytes"] += work.globalBytes;
  driver.counts["distinct_bytes"] += work.distinctBytes;
  driver.counts["shared_bytes"] += work.sharedBytes;
}

/// Puts each node as late as its dependents allow, to show up a missing edge.
static std::vector<Node> schedule(const Graph &graph) {
  std::map<Handle, size_t> numDependents;
  for (const auto &[handle, node] : graph)
    for (Handle dependency : node.dependencies)
      ++numDependents[dependency];
  std::deque<Handle> free;
  for (const auto &[handle, node] : graph)
    if (!numDependents[handle])
      free.push_back(handle);
  std::vector<Node> order;
  while (!free.empty()) {
    order.push_back(graph.at(free.front()));
    free.pop_front();
    for (Handle dependency : order.back().dependencies)
      if (!--numDependents[dependency])
        free.push_front(dependency);
  }
  std::ranges::reverse(order);
  return order;
}

EXPORT Code cuModuleLoadData(Handle *module, const char *ptx) {
  return call([&] { *module = load(ptx); });
}

EXPORT Code cuModuleLoadDataEx(Handle *module, const char *ptx,
                               unsigned numOptions, const int *options,
                               void **values) {
  enum { ErrorLog = 5, ErrorLogBytes = 6 };
  auto valueOf = [&](int option) {
    unsigned index = std::find(options, options + numOptions, option) - options;
    return index < numOptions ? values[index] : nullptr;
  };
  return call([&] {
    try {
      *module = load(ptx);
    } catch (const Error &error) {
      if (auto *log = static_cast<char *>(valueOf(ErrorLog)))
        std::snprintf(log, uint32_t(Word(valueOf(ErrorLogBytes))), "%s",
                      error.message.c_str());
      throw;
    }
  });
}

EXPORT Code cuModuleUnload(Handle module) {
  return call([&] {
    driver.waitForAll();
    --driver.counts["waits"];
    for (Word address : modules[module].globals)
      driver.heap.free(address);
    modules.remove(module);
  });
}

EXPORT Code cuModuleGetFunction(Handle *function, Handle module,
                                const char *name) {
  return call([&] {
    auto found = modules[module].kernels.find(name);
    if (found == modules[module].kernels.end())
      fail(Code::NotFound, std::string("no kernel named ") + name);
    *function = functions.add(found->second);
  });
}

EXPORT Code cuFuncSetAttribute(Handle function, int attribute, int value) {
  constexpr int maxDynamicSharedBytes = 8;
  return call([&] {
    if (attribute != maxDynamicSharedBytes)
      fail(Code::NotSupported, "function attribute " + to_string(attribute));
    std::shared_ptr<Kernel> kernel = findKernel(function);
    require(value >= 0 &&
                kernel->sharedBytes + value <= Settings::sharedBytes(),
            Code::InvalidValue, "more shared memory than the device has");
    kernel->maxDynamicBytes = value;
  });
}

EXPORT Code cuLaunchKernel(Handle function, unsigned gridX, unsigned gridY,
                           unsigned gridZ, unsigned x, unsigned y, unsigned z,
                           unsigned dynamicBytes, Handle stream,
                           char **arguments, void **extra) {
  return call([&] {
    Launch launch = prepare({function,
                             {gridX, gridY, gridZ},
                             {x, y, z},
                             dynamicBytes,
                             arguments,
                             extra});
    driver.streams.enqueue(driver.stream(stream), [launch] { run(launch); });
    ++driver.counts["launches"];
  });
}

EXPORT Code cuGraphCreate(Handle *graph, unsigned) {
  return call([&] { *graph = graphs.add({}); });
}

EXPORT Code cuGraphDestroy(Handle graph) {
  return call([&] { graphs.remove(graph); });
}

EXPORT Code cuGraphAddKernelNode(Handle *node, Handle graph,
                                 const Handle *dependencies,
                                 size_t numDependencies,
                                 const LaunchRequest *request) {
  return call([&] {
    std::vector<Handle> earlier(dependencies, dependencies + numDependencies);
    for (Handle dependency : earlier)
      require(graphs[graph].contains(dependency), Code::InvalidValue,
              "a dependency that is not in the graph");
    Node added{request->function, prepare(*request), earlier};
    // A graph must not keep an unloaded module's kernel alive.
    added.launch.kernel.reset();
    graphs[graph][ *node = makeHandle()] = added;
  });
}

EXPORT Code cuGraphInstantiateWithFlags(Handle *executable, Handle graph,
                                        unsigned long long) {
  return call([&] {
    *executable = executables.add(
        std::make_shared<std::vector<Node>>(schedule(graphs[graph])));
  });
}

EXPORT Code cuGraphExecDestroy(Handle executable) {
  return call([&] { executables.remove(executable); });
}

EXPORT Code cuGraphLaunch(Handle executable, Handle stream) {
  return call([&] {
    auto nodes = executables[executable];
    driver.streams.enqueue(driver.stream(stream), [nodes] {
      for (const Node &node : *nodes) {
        Launch launch = node.launch;
        launch.kernel = findKernel(node.function);
        run(launch);
      }
    });
    ++driver.counts["graph_launches"];
    driver.counts["launches"] += nodes->size();
  });
}
