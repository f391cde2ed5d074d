//===- Patch.h - Adds values to a box of a field ----------------*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_PATCH_H
#define CEL_LIB_RUNTIME_PATCH_H

#include <cstddef>
#include <cstdint>
#include <span>

namespace cel::runtime {

/// Adds consecutive `values` to a strided box of `field`, and returns the end
/// of those used. `axes` holds an extent and a stride for each axis.
template <typename Real>
const Real *addToBox(Real *field, const Real *values,
                     std::span<const int64_t> axes) {
  for (int64_t i = 0; i < axes[0]; ++i)
    if (axes.size() == 2)
      field[i * axes[1]] += *values++;
    else
      values = addToBox(field + i * axes[1], values, axes.subspan(2));
  return values;
}

/// `box` is laid out as `Action::Patch` describes.
inline void addPatch(void *field, const void *values, const int64_t *box) {
  std::span axes(box + 3, 2 * box[2]);
  if (box[0] == sizeof(float))
    addToBox(static_cast<float *>(field) + box[1],
             static_cast<const float *>(values), axes);
  else
    addToBox(static_cast<double *>(field) + box[1],
             static_cast<const double *>(values), axes);
}

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_PATCH_H
