//===- Arithmetic.h - Pointwise mathematics on vectors ----------*- C++ -*-===//

#ifndef CEL_CODEGEN_VECTOR_ARITHMETIC_H
#define CEL_CODEGEN_VECTOR_ARITHMETIC_H

#include "cel/Codegen/Vector/Builder.h"

namespace mlir::plan {

/// Arithmetic in which a null value is an exact zero and costs nothing.
class Arithmetic {
public:
  explicit Arithmetic(KernelBuilder &b) : b(b) {}

  Value orZero(Value x, Type element) { return x ? x : b.splat(0, element); }
  Value neg(Value x);
  Value add(Value x, Value y);
  Value sub(Value x, Value y);
  Value mul(Value x, Value y);
  Value convert(Value x, Type element);

  Lanes add(Lanes x, Lanes y) { return {add(x.re, y.re), add(x.im, y.im)}; }
  Lanes mul(Lanes x, Lanes y);
  Lanes convert(Lanes x, Type element);
  /// The sum of the lanes, in every lane.
  Value addLanes(Value x);

  /// For these two alone, a null mask means every lane.
  Value both(Value mask, Value other);
  Lanes select(Value mask, Lanes x, Lanes y);

  static bool canEmit(Operation *op);
  /// A pointwise op; `real` is the precision of its result, or of a comparison.
  Lanes emit(Operation *op, ArrayRef<Lanes> operands, Type real);

private:
  Value call(StringRef name, ArrayRef<Value> operands, Type real);
  /// The cosine and the sine.
  Lanes turn(Value angle, Type real);
  Value exp(Value x, Type real);
  Value log(Value x, Type real);
  Value log(StringRef name, Value x, Type real);
  Value cbrt(Value x, Type real);
  Value hypot(Lanes z, Type real);
  Value fmod(Value x, Value y, Type real);
  /// `fast`, but in the lanes of `mask`, which seldom has any, `slow()`.
  Lanes repair(Lanes fast, Value mask, function_ref<Lanes()> slow);
  Value isZero(Lanes x);
  Lanes div(Lanes x, Lanes y, Type real);

  KernelBuilder &b;
};

} // namespace mlir::plan

#endif // CEL_CODEGEN_VECTOR_ARITHMETIC_H
