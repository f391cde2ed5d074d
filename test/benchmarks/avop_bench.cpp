//===- avop_bench.cpp - Times the runtime and the verifier ----------------===//
//
//   avop-bench overhead THREADS PHASES WIDTH DISPATCHER
//   avop-bench verify CORES OPERATIONS
//
// Each prints its measurements as JSON.
//
//===----------------------------------------------------------------------===//

#include "cel-c/Compiler.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Runtime/Program.h"
#include "llvm/Support/FormatVariadic.h"

#include <chrono>

using namespace mlir;
using llvm::formatv;

static void require(bool holds, const Twine &problem) {
  if (holds)
    return;
  llvm::errs() << problem << '\n';
  std::exit(1);
}

static void check(CelStatus status) {
  require(status == CEL_OK, celLastError());
}

static double time(function_ref<void()> call) {
  auto start = std::chrono::steady_clock::now();
  call();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

static double median(std::vector<double> values) {
  llvm::sort(values);
  return values[values.size() / 2];
}

/// Each operation of a phase reads the whole of the phase before.
static std::string writePhases(int64_t phases, int64_t width) {
  int64_t size = 8 * width * phases;
  std::string text = formatv(R"(
    avop.buffer @steps variable bytes 8 : tensor<i64>
    avop.buffer @y result bytes {1} : tensor<{0}xf64>
    func.func @spin(%i: index, %steps: memref<1xi64>, %before: memref<{0}xf64>,
                    %y: memref<{0}xf64>) {{
      %c0 = arith.constant 0 : i64
      %c1 = arith.constant 1 : i64
      %one = arith.constant 1.0 : f64
      %n = affine.load %steps[0] : memref<1xi64>
      %sum = scf.for %k = %c0 to %n step %c1 iter_args(%s = %one) -> f64 : i64 {{
        %next = arith.addf %s, %one : f64
        scf.yield %next : f64
      }
      affine.store %sum, %y[8 * symbol(%i)] : memref<{0}xf64>
      return
    }
    avop.stream @evaluate {{
  )",
                             size, 8 * size);
  for (int64_t i = 0; i < phases * width; ++i)
    text += formatv("avop.run @spin [{0}] ["
                    "#avop.box<read @steps at 0 sizes [8] strides [1]>, "
                    "#avop.box<read @y at {1} sizes [{2}] strides [1]>, "
                    "#avop.box<write @y at {3} sizes [64] strides [1]>]\n",
                    i, 64 * width * std::max<int64_t>(i / width - 1, 0),
                    i < width ? 0 : 64 * width, 64 * i);
  return text + "}";
}

/// OpenMP calls the same compiled kernel, in one loop for each phase.
static void timeOverhead(int threads, int64_t phases, int64_t width,
                         bool dispatcher) {
  std::string text = writePhases(phases, width);
  CelCompileOptions options{sizeof options, threads, 0, nullptr};
  CelExecutable *executable;
  check(celCompile(text.data(), text.size(), &options, &executable));
  const CelProgram *program = celExecutableGetProgram(executable);
  CelInstance *instance;
  check(celInstanceCreate(program, &instance));
  check(celInstanceSetDispatcher(instance, dispatcher));

  int64_t steps = 10'000;
  std::vector<double> y(8 * width * phases);
  void *buffers[] = {&steps, y.data()};
  auto runOne = [&](int64_t i) { program->kernels[0](buffers, &i); };
  std::vector<double> samples;
  for (int i = 0; i < 2001; ++i)
    samples.push_back(time([&] { runOne(0); }));
  steps = std::llround(double(steps) * 20e-6 / median(samples));

  auto timeAll = [&](function_ref<void()> call) {
    llvm::fill(y, 0);
    double seconds = time(call);
    require(llvm::count(y, double(steps + 1)) == phases * width,
            "an operation did not run");
    return seconds;
  };
  std::vector<double> ours, theirs;
  for (int round = 0; round < 51; ++round) {
    ours.push_back(timeAll(
        [&] { check(celInstanceRun(instance, buffers, buffers + 1)); }));
    theirs.push_back(timeAll([&] {
      for (int64_t phase = 0; phase < phases; ++phase)
#pragma omp parallel for num_threads(threads) schedule(static)
        for (int64_t i = 0; i < width; ++i)
          runOne(phase * width + i);
    }));
  }
  llvm::outs() << formatv(R"({{"seconds": {0:e}, "openmp_seconds": {1:e}})",
                          median(ours), median(theirs));
  celInstanceDestroy(instance);
  celExecutableDestroy(executable);
}

/// For each of 32 planes, one operation for each of 1,024 rows and then one for
/// each of 1,024 interleaved strips of columns. No two have the same boxes.
static std::string writePlanes() {
  std::string text = R"(
    !volume = memref<536870912xf32>
    avop.buffer @x variable bytes 2147483648 : tensor<32x1024x16384xf32>
    avop.buffer @y result bytes 2147483648 : tensor<32x1024x16384xf32>
    avop.buffer @t temporary bytes 2147483648 at 0
    func.func @row(%plane: index, %i: index, %from: !volume, %to: !volume) {
      affine.for %j = 0 to 1024 { func.call @move(%plane, %i, %j, %from, %to)
          : (index, index, index, !volume, !volume) -> () }
      return
    }
    func.func @strip(%plane: index, %j: index, %from: !volume, %to: !volume) {
      affine.for %i = 0 to 1024 { func.call @move(%plane, %i, %j, %from, %to)
          : (index, index, index, !volume, !volume) -> () }
      return
    }
    func.func @move(%p: index, %i: index, %j: index, %from: !volume, %to: !volume) {
      %at = affine.apply affine_map<(p, i, j) -> (((p * 1024 + i) * 1024 + j) * 16)>(%p, %i, %j)
      %v = vector.load %from[%at] : !volume, vector<16xf32>
      vector.store %v, %to[%at] : !volume, vector<16xf32>
      return
    }
    avop.stream @evaluate {
  )";
  auto add = [&](StringRef kernel, int64_t plane, int64_t i, StringRef from,
                 StringRef to, int64_t step, StringRef shape) {
    text +=
        formatv("avop.run @{0} [{1}, {2}] [#avop.box<read @{3} at {5} {6}>, "
                "#avop.box<write @{4} at {5} {6}>]\n",
                kernel, plane, i, from, to, (plane << 26) + i * step, shape);
  };
  for (int64_t plane = 0; plane < 32; ++plane) {
    for (int64_t i = 0; i < 1024; ++i)
      add("row", plane, i, "x", "t", 65536, "sizes [65536] strides [1]");
    for (int64_t j = 0; j < 1024; ++j)
      add("strip", plane, j, "t", "y", 64,
          "sizes [1024, 64] strides [65536, 1]");
  }
  return text + "}";
}

/// Repeats the planes until there are `count` runs. No-ops come on top.
static void timeVerifier(int cores, int64_t count) {
  mlir::cel::Session session;
  OwningOpRef<ModuleOp> module = session.parse(writePlanes());
  bool scheduled =
      module &&
      succeeded(session.runPasses(
          *module, formatv("avop-schedule{{cores={0}}", cores).str()));
  require(scheduled, session.getError());
  Block &stream = (*module->getOps<avop::StreamOp>().begin()).getBody().front();
  auto verify = [&] { return succeeded(avop::verifyProgram(*module)); };
  Operation *nop = *stream.getOps<avop::NopOp>().begin();
  Operation *next = nop->getNextNode();
  nop->remove();
  require(!verify(), "the verifier missed a hazard");
  stream.getOperations().insert(next->getIterator(), nop);

  auto runs = stream.getOps<avop::RunOp>();
  count -= std::distance(runs.begin(), runs.end());
  for (Operation *op = &stream.front(); count > 0; op = op->getNextNode()) {
    stream.push_back(op->clone());
    count -= isa<avop::RunOp>(op);
  }

  std::vector<double> times;
  for (double total = 0; times.empty() || total < 3; total += times.back())
    times.push_back(time([&] { require(verify(), "a false alarm"); }));
  llvm::outs() << formatv(R"({{"seconds": {0:e}})", median(times));
  llvm::outs().flush();
  std::_Exit(0); // Freeing the stream takes longer than verifying it.
}

int main(int argc, char **argv) {
  auto number = [&](int i) { return std::atoi(argv[i]); };
  if (argc == 6 && StringRef(argv[1]) == "overhead")
    timeOverhead(number(2), number(3), number(4), number(5));
  else if (argc == 4 && StringRef(argv[1]) == "verify")
    timeVerifier(number(2), number(3));
  else
    require(false, "see avop_bench.cpp for the arguments");
}
