/*===- Runtime.h - Run and minimize compiled programs -------------*- C -*-===*\
|*                                                                            *|
|* Arrays belong to the caller. They are dense, in C order, and aligned for   *|
|* their element type; a complex number is its real then its imaginary part.  *|
|*                                                                            *|
|* Any thread may call any function. Calls on one instance take turns, and    *|
|* calls on different instances run at the same time.                         *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef CEL_C_RUNTIME_H
#define CEL_C_RUNTIME_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum CelStatus {
  CEL_OK,
  CEL_INVALID_ARGUMENT,
  CEL_OUT_OF_MEMORY,
  CEL_INTERRUPTED,
  CEL_NOT_CONVEX,   /**< A penalty has a negative weight; use L-BFGS. */
  CEL_DEVICE_FAILED /**< A GPU or its driver is missing, too old or failing. */
} CelStatus;

/** Why this thread's last failing call failed. Valid until the next one. */
const char *celLastError(void);

/** OMP_NUM_THREADS, or else what the affinity mask and CPU quota allow. */
int celDefaultThreads(void);

/*===-- Programs ----------------------------------------------------------===*/

/** Compiled code. It is immutable, and owns the pointers that it gives out. */
typedef struct CelProgram CelProgram;

typedef enum CelRole { CEL_VARIABLE, CEL_PARAMETER, CEL_RESULT } CelRole;

typedef enum CelType {
  CEL_BOOL = 1, /**< One byte, 0 or 1. */
  CEL_F32,
  CEL_F64,
  CEL_C64,
  CEL_C128,
  CEL_I32,
  CEL_I64
} CelType;

typedef struct CelField {
  const char *name;
  CelType type;
  int64_t rank;
  const int64_t *shape;
  int64_t bytes;
} CelField;

int64_t celProgramNumFields(const CelProgram *program, CelRole role);
CelStatus celProgramGetField(const CelProgram *program, CelRole role,
                             int64_t index, CelField *field);
int64_t celProgramNumKernels(const CelProgram *program);

/** The plan, in words. */
const char *celProgramExplain(const CelProgram *program);

/*===-- Instances ---------------------------------------------------------===*/

/** A program's working memory and bindings. */
typedef struct CelInstance CelInstance;

/** `program` must outlive the instance. Fails if it was compiled for another
 *  version of the runtime, or for instructions that this CPU lacks. */
CelStatus celInstanceCreate(const CelProgram *program, CelInstance **instance);

/** No call on `instance` may be in progress. Null is allowed. */
void celInstanceDestroy(CelInstance *instance);

/** Keep `data` alive, and bind it again after changing it. Refuses a mask that
 *  differs from the one that the program was compiled for, where that matters.
 */
CelStatus celInstanceBind(CelInstance *instance, const char *name,
                          const void *data, int64_t bytes);

/** Binds the parameters in an exported .data file, or on failure none of them.
 *  The instance owns these arrays. */
CelStatus celInstanceLoad(CelInstance *instance, const char *path);

/** During a long call, `poll` is called on the caller's thread every 50 ms or
 *  so. If it returns nonzero the call stops early, and the instance stays
 *  usable. Null turns polling off. */
CelStatus celInstanceSetInterrupt(CelInstance *instance,
                                  int (*poll)(void *user), void *user);

/** If `enabled` is nonzero, the calling thread only hands out operations, to as
 *  many more threads as the program was compiled for. That needs a spare core.
 *  The results have the same bits either way. */
CelStatus celInstanceSetDispatcher(CelInstance *instance, int enabled);

/** Takes one pointer for each variable and each result. A result may overlap no
 *  other array. An objective's results are its value, as a double, and then the
 *  gradient in each variable. */
CelStatus celInstanceRun(CelInstance *instance, const void *const *variables,
                         void *const *results);

typedef struct CelKernelTime {
  const char *name;
  int64_t calls;
  double seconds; /**< Summed over threads. */
} CelKernelTime;

/** Runs once, and fills one row of `times` for each kernel of the program. */
CelStatus celInstanceProfile(CelInstance *instance,
                             const void *const *variables, void *const *results,
                             CelKernelTime *times);

/** One call of a kernel. */
typedef struct CelEvent {
  const char *kernel;
  int64_t operation; /**< Its place in its stream, counting no-ops. */
  int core;
  int thread;   /**< The caller is 0. */
  int prepares; /**< Nonzero unless it is part of the evaluation. */
  double start; /**< In seconds, from the start of the call. */
  double seconds;
} CelEvent;

/** Runs once. After each stream, calls `record` on the caller's thread for each
 *  of its events, in stream order. */
CelStatus celInstanceTrace(CelInstance *instance, const void *const *variables,
                           void *const *results,
                           void (*record)(void *user, const CelEvent *event),
                           void *user);

/*===-- GPUs --------------------------------------------------------------===*/

typedef struct CelGpuInfo {
  const char *name;
  int capability; /**< 90 for sm_90. */
  int multiprocessors;
  int64_t sharedBytes; /**< The most that a block can have. */
  int64_t bytes;
  void *stream; /**< The CUstream on which all of CEL's work runs. */
} CelGpuInfo;

/** Loads CUDA's driver on first use, and opens the device's primary context. */
CelStatus celGpuGetInfo(int ordinal, CelGpuInfo *info);

/** For a program that was compiled for a GPU; celInstanceCreate takes device 0.
 *  The instance's arrays are device memory, aligned to a whole element, and
 *  ready in the order of the device's `stream`. Calls wait for their work. */
CelStatus celInstanceCreateOnGpu(const CelProgram *program, int ordinal,
                                 CelInstance **instance);

/*===-- Solving -----------------------------------------------------------===*/

/** Zero in any member but `size` asks for the default. */
typedef struct CelMinimizeOptions {
  int64_t size; /**< sizeof(CelMinimizeOptions), so that it can grow. */
  int64_t maxIterations; /**< Default 1000; negative for none at all. */
  double tolerance;
  /** For each variable, null or an array like it. Only for real variables. */
  const void *const *lower;
  const void *const *upper;
  /** Called after each iteration, with the variables at the new point. Nonzero
   *  stops the solve. It may run the instance, but not bind or minimize. */
  int (*callback)(void *user, int64_t iteration, double value);
  void *user;
} CelMinimizeOptions;

typedef enum CelStop {
  CEL_STOP_CONVERGED,
  CEL_STOP_PRECISION_FLOOR,
  CEL_STOP_ITERATION_LIMIT,
  CEL_STOP_NON_FINITE_START,
  CEL_STOP_NO_DESCENT,
  CEL_STOP_CALLBACK,
  CEL_STOP_INTERRUPTED,
  CEL_STOP_SINGULAR /**< The data of a fit do not determine its unknowns. */
} CelStop;

typedef struct CelMinimizeResult {
  CelStop stop;
  int success;         /**< Converged, or as near as the precision allows. */
  const char *message; /**< Static text. */
  double value;
  int64_t iterations;
  int64_t evaluations;
} CelMinimizeResult;

/** Minimizes an objective by L-BFGS, starting from `variables` and leaving the
 *  best point there. However the solver stops, even if interrupted, the status
 *  is CEL_OK and `result` says why. `options` may be null. */
CelStatus celInstanceMinimize(CelInstance *instance, void *const *variables,
                              const CelMinimizeOptions *options,
                              CelMinimizeResult *result);

#ifdef __cplusplus
}
#endif

#endif /* CEL_C_RUNTIME_H */
