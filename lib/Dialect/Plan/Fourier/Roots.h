//===- Roots.h - Tables of the roots of unity -------------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_PLAN_FOURIER_ROOTS_H
#define CEL_LIB_DIALECT_PLAN_FOURIER_ROOTS_H

#include "cel/Dialect/Plan/Analysis/Cost.h"

namespace mlir::plan {

/// Whether `count` roots for `field` stay near enough in the caches. If not,
/// it costs less to multiply by two factors from short tables.
inline bool isWorthTabulating(Value field, int64_t count) {
  return getBytes(field) / getSize(field) * count <=
         Thresholds::of(field).largeBytes;
}

} // namespace mlir::plan

#endif // CEL_LIB_DIALECT_PLAN_FOURIER_ROOTS_H
