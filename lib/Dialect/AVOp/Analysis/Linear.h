//===- Linear.h - Linear forms and their bounds -----------------*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_LINEAR_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_LINEAR_H

#include "mlir/Support/LLVM.h"
#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"

#include <tuple>

namespace mlir::avop {

/// Holds any form at any 66-bit values, so that no bound below can overflow.
using Wide = __int128;

Wide floorDivide(Wide value, Wide divisor);

/// Both ends are included.
struct Bounds {
  static Bounds ofBits(unsigned bits) {
    return {-(Wide(1) << (bits - 1)), (Wide(1) << (bits - 1)) - 1};
  }
  static Bounds none() { return {1, 0}; }

  bool isEmpty() const { return low > high; }
  bool isPoint() const { return low == high; }
  bool isWithin(Bounds other) const {
    return isEmpty() || (low >= other.low && high <= other.high);
  }
  Bounds meet(Bounds other) const {
    return {std::max(low, other.low), std::min(high, other.high)};
  }
  Bounds join(Bounds other) const;

  Wide low, high;
};

/// The number of an integer that is not known at compile time.
using Atom = unsigned;
using GetRange = function_ref<Bounds(Atom)>;

/// A constant plus multiples of atoms, in exact arithmetic. A form that grows
/// too large becomes `unknown`: it then has every value, and proves nothing.
struct Form {
  using Term = std::pair<Atom, int64_t>;

  Form(Wide constant = 0) : constant(constant) {}
  static Form ofAtom(Atom atom);
  static Form ofUnknown();
  /// `a * x + b * y`.
  static Form combine(Wide a, const Form &x, Wide b, const Form &y);

  bool isConstant() const { return !unknown && terms.empty(); }
  int64_t getCoefficient(Atom atom) const;
  Bounds getRange(GetRange rangeOf) const;

  bool operator<(const Form &other) const {
    return std::tie(constant, unknown, terms) <
           std::tie(other.constant, other.unknown, other.terms);
  }

  Wide constant;
  /// Sorted by atom, with no zero coefficient.
  SmallVector<Term, 4> terms;
  bool unknown = false;
};

inline Form operator+(const Form &x, const Form &y) {
  return Form::combine(1, x, 1, y);
}
inline Form operator-(const Form &x, const Form &y) {
  return Form::combine(1, x, -1, y);
}
inline Form operator*(const Form &x, Wide factor) {
  return Form::combine(factor, x, 0, {});
}

/// Forms that are all at least zero.
using Facts = SmallVector<Form, 0>;

/// Holds every value that `form` has at the integer points where the atoms are
/// in range and `facts` are true. Empty only if there is no such point.
Bounds boundByElimination(const Form &form, ArrayRef<Form> facts,
                          GetRange rangeOf);

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_LINEAR_H
