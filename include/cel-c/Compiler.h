/*===- Compiler.h - Compile MLIR text to a program ----------------*- C -*-===*\
|*                                                                            *|
|* Any thread may call any function. After a failure, celLastError says why,  *|
|* as "file:line:col: message" where a location is known.                     *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef CEL_C_COMPILER_H
#define CEL_C_COMPILER_H

#include "cel-c/Solvers.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Machine code loaded in this process. */
typedef struct CelExecutable CelExecutable;

/** Zero in any member but `size` asks for the default. */
typedef struct CelCompileOptions {
  int64_t size;    /**< sizeof(CelCompileOptions), so that it can grow. */
  int threads;     /**< 1 to 1024. Default celDefaultThreads(). */
  int unplanned;   /**< Nonzero gives each operation a kernel of its own. */
  const char *cpu; /**< LLVM's name for it. By default CEL_CPU, or the host. */
  /** Nonzero compiles for a CUDA device with this much shared memory for each
   *  block. */
  int64_t deviceBlockBytes;
} CelCompileOptions;

/** Compiles a model, or a module of avop streams, or finds it in the disk
 *  cache. `options` may be null. */
CelStatus celCompile(const char *text, int64_t length,
                     const CelCompileOptions *options,
                     CelExecutable **executable);

/** Valid for as long as `executable` is. */
const CelProgram *celExecutableGetProgram(const CelExecutable *executable);

/** Destroy the program's instances first. Null is allowed. */
void celExecutableDestroy(CelExecutable *executable);

/** Runs cel-build-solver on an objective. Each program is compiled, as by
 *  celCompile, when a solver of the plan first needs it. */
CelStatus celCompileSolver(const char *text, int64_t length, CelMethod method,
                           const CelCompileOptions *options,
                           CelSolverPlan **plan);

/** Only for a plan from celCompileSolver. Destroy its solvers first. Null is
 *  allowed. */
void celSolverPlanDestroy(CelSolverPlan *plan);

/** Runs passes written as for cel-opt, such as "canonicalize,cse", and on
 *  success calls `write` once with the resulting text. */
CelStatus celRunPasses(const char *text, int64_t length, const char *pipeline,
                       void (*write)(void *user, const char *data,
                                     int64_t length),
                       void *user);

/** This thread's later compilations call `poll` between their steps, from any
 *  thread. Once it returns nonzero it must go on doing so, and the call fails
 *  with CEL_INTERRUPTED. Null turns polling off. */
void celCompilerSetInterrupt(int (*poll)(void *user), void *user);

#ifdef __cplusplus
}
#endif

#endif /* CEL_C_COMPILER_H */
