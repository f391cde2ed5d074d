//===- Butterfly.h - Short transforms as straight-line code -----*- C++ -*-===//

#ifndef CEL_CODEGEN_VECTOR_BUTTERFLY_H
#define CEL_CODEGEN_VECTOR_BUTTERFLY_H

#include "cel/Codegen/Vector/Builder.h"

#include <complex>

namespace mlir::plan {

/// `exp(sign * 2 pi i k / n)`, exact on the axes.
std::complex<double> getRootOfUnity(int64_t k, int64_t n, int sign);

using GetLeg = function_ref<Lanes(int64_t)>;
using PutLeg = function_ref<void(int64_t, Lanes)>;

/// Emits `y[k] = scale * sum_j x[j] exp(sign * 2 pi i j k / n)`. To spare
/// registers it gets each `x[j]` as late, and puts each `y[k]` as early, as it
/// can; every get comes before the first put.
void emitButterfly(KernelBuilder &b, int64_t n, int sign, double scale,
                   GetLeg get, PutLeg put);

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_BUTTERFLY_H
