//===- Butterfly.h - Short transforms as straight-line code -----*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_BUTTERFLY_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_BUTTERFLY_H

#include "Builder.h"

#include <complex>

namespace mlir::plan {

/// `exp(sign * 2 pi i k / n)`, exact on the axes.
std::complex<double> getRootOfUnity(int64_t k, int64_t n, int sign);

/// Replaces `x[k]` by `scale * sum_j x[j] exp(sign * 2 pi i j k / n)`.
void emitButterfly(KernelBuilder &b, MutableArrayRef<Lanes> x, int sign,
                   double scale);

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_BUTTERFLY_H
