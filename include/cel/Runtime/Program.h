//===- Program.h - What the compiler hands to the runtime -------*- C++ -*-===//
//
// A compiled program as constant data. Every record is a row of int64_t, so a
// table is emitted as one flat array. Text is an offset into `strings`; a list
// is an offset into `integers` and a count. A table with no rows may be null.
//
//===----------------------------------------------------------------------===//

#ifndef CEL_RUNTIME_PROGRAM_H
#define CEL_RUNTIME_PROGRAM_H

#include <cstdint>

namespace cel::runtime {

/// Changes whenever a record below does.
inline constexpr int64_t programVersion = 6;

/// Numbered as `avop::Role` and `CelRole`.
enum class Role : int64_t {
  Variable,
  Parameter,
  Result,
  Prepared,
  Temporary,
  Local
};

/// Numbered as `CelType`. A `Bool` is one byte; `None` is untyped scratch.
enum class ElementType : int64_t { None, Bool, F32, F64, C64, C128, I32, I64 };

inline constexpr int64_t unknown = -1;

/// How the runtime keeps a change between two reads of a parameter from mixing
/// its old and new contents.
enum class Reading : int64_t {
  Direct,   ///< One stream reads it.
  Together, ///< Only prepare streams do, and all run again if one does.
  Copied
};

/// Variables and results are passed in the order of their rows. A program is an
/// objective if its results are an f64 scalar and then one per variable, alike
/// in type and shape.
struct Buffer {
  Role role;
  int64_t label; ///< Text; may be empty.
  ElementType type;
  int64_t shape; ///< List of `rank` extents.
  int64_t rank;
  int64_t bytes;
  /// The place in the arena of this role, a multiple of 64. The runtime sizes
  /// each arena to hold its buffers. Unused where the caller owns the memory.
  int64_t offset;
  int64_t sparse; ///< 1 if most pages are never touched.
  Reading reading = Reading::Direct;
  /// How many elements of a mask the code takes to be true, unless `unknown`.
  int64_t count = unknown;
  int64_t positions = unknown; ///< List of those elements, unless `unknown`.
};

inline constexpr int64_t noKernel = -1;
/// The operation's `indices` are a `Transfer`, and its core is 0.
inline constexpr int64_t transferKernel = -2;

/// On a GPU an operation is a launch, and its `indices` are the blocks, their
/// threads, their bytes of shared memory, n, n rows of `buffers`, m, and m
/// integers. The kernel takes the n addresses and then the m integers.
struct Op {
  int64_t core;
  int64_t kernel;  ///< A row of `kernels`, or `noKernel` for a no-op.
  int64_t indices; ///< List; the kernel knows its length.
};

/// Exactly one stream is the evaluation. The others run before it, in the order
/// of their rows: at first, and again when one of their parameters is bound.
struct Stream {
  int64_t isEvaluation;
  int64_t cores;
  int64_t depth;
  int64_t parameters; ///< List of rows of `buffers`.
  int64_t numParameters;
  int64_t firstOp; ///< A row of `ops`.
  int64_t numOps;
};

/// `buffers[b]` is the start of row `b`; a local buffer is the running core's.
using Kernel = void (*)(void *const *buffers, const int64_t *indices);

struct Schedule;

} // namespace cel::runtime

/// Six int64_t, then nine pointers. Opaque to users of the C interface.
struct CelProgram {
  int64_t version;
  int64_t numBuffers;
  int64_t numStreams;
  int64_t numKernels;
  int64_t explanation; ///< Text.
  /// Text, which is PTX, or `unknown` if the program is for the CPU. On a GPU
  /// `kernels` is null, and `kernelNames` are entries of the PTX.
  int64_t deviceCode;
  const cel::runtime::Buffer *buffers;
  const cel::runtime::Stream *streams;
  const cel::runtime::Op *ops;
  const cel::runtime::Kernel *kernels;
  const int64_t *kernelNames; ///< Text, one for each kernel.
  const int64_t *integers;
  const char *strings; ///< Each ends in a NUL.
  /// What the kernels need, as "avx2,fma". Null or empty asks for no check.
  const char *cpuFeatures;
  /// Null, or what runs in place of the evaluation stream, which is then empty.
  const cel::runtime::Schedule *schedule;
};

#endif // CEL_RUNTIME_PROGRAM_H
