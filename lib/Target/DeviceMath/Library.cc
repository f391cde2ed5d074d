//===- Library.cc - The functions under the C library's names -------------===//
//
// This is compiled for the device alone. A .cpp file would join the layer.
//
//===----------------------------------------------------------------------===//

#include "Algebraic.h"
#include "Logarithms.h"
#include "Trigonometry.h"

using namespace cel;

// Flattening leaves the rare paths as the only other functions.
#define EXPORT extern "C" [[gnu::flatten]]
#define UNARY(name)                                                            \
  EXPORT float name##f(float x) { return device::name(x); }                    \
  EXPORT double name(double x) { return device::name(x); }
#define BINARY(name)                                                           \
  EXPORT float name##f(float x, float y) { return device::name(x, y); }        \
  EXPORT double name(double x, double y) { return device::name(x, y); }
#include "Functions.def"

EXPORT void sincosf(float x, float *sine, float *cosine) {
  auto both = device::turn(x);
  *sine = both.sin;
  *cosine = both.cos;
}

EXPORT void sincos(double x, double *sine, double *cosine) {
  auto both = device::turn(x);
  *sine = both.sin;
  *cosine = both.cos;
}
