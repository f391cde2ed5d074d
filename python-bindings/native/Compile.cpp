//===- Compile.cpp - Calls the compiler, and answers Ctrl-C ---------------===//

#include "Compile.h"

#include "cel/Compiler/Errors.h"

#include <atomic>
#include <cstdlib>
#include <future>
#include <pthread.h>
#include <thread>

using namespace cel::python;

namespace {
struct Job {
  std::packaged_task<void()> task;
  std::atomic<bool> abandoned = false;
};
} // namespace

/// Jobs whose threads may still be in LLVM, which must outlive them.
static std::atomic<int> running = 0;

static void awaitJobs() {
  for (int count; (count = running) != 0;)
    running.wait(count);
}

static int shouldStop(void *job) { return static_cast<Job *>(job)->abandoned; }

static void runJob(std::shared_ptr<Job> job) {
  celCompilerSetInterrupt(shouldStop, job.get());
  job->task();
  celCompilerSetInterrupt(nullptr, nullptr);
  job.reset();
  --running;
  running.notify_all();
}

void cel::python::runInterruptibly(std::function<void()> work) {
  [[maybe_unused]] static const int forkHandler =
      pthread_atfork(nullptr, nullptr, [] { running = 0; });
  // This may start OpenMP, which pins by the thread that does so.
  celDefaultThreads();
  auto job = std::make_shared<Job>();
  job->task = std::packaged_task<void()>(std::move(work));
  std::future<void> done = job->task.get_future();
  ++running;
  std::thread thread;
  try {
    thread = std::thread(runJob, job);
  } catch (const std::system_error &) {
    // The process is at its limit of threads or of memory.
    withoutGil([&] { runJob(job); });
    return done.get();
  }
  auto wait = [&] { return done.wait_for(std::chrono::milliseconds(50)); };
  while (withoutGil(wait) != std::future_status::ready)
    if (PyErr_CheckSignals() != 0) {
      job->abandoned = true;
      thread.detach();
      // Registered now, it runs before the destructors of LLVM's statics.
      std::atexit(awaitJobs);
      throw nb::python_error();
    }
  thread.join();
  done.get();
}

void cel::python::checkCompiler(CelStatus status) {
  if (status != CEL_OK)
    throw Error(celLastError(), mlir::cel::getLastErrorFile());
}

Executable cel::python::compile(const std::string &text, int threads,
                                const std::string &cpu, bool plan,
                                int64_t deviceBlockBytes) {
  return interruptibly([=] {
    CelCompileOptions options{sizeof options, threads, !plan, cpu.c_str(),
                              deviceBlockBytes};
    CelExecutable *compiled = nullptr;
    checkCompiler(celCompile(text.data(), text.size(), &options, &compiled));
    return Executable(compiled);
  });
}
