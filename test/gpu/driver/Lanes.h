//===- Lanes.h - Scalar functions, applied to a warp ------------*- C++ -*-===//

#ifndef CEL_TEST_GPU_DRIVER_LANES_H
#define CEL_TEST_GPU_DRIVER_LANES_H

#include "Kernel.h"
#include "Syntax.h"

#include <type_traits>

namespace standin {

/// A register's word, which converts to the type that a function asks for.
struct Bits {
  Word word;

  template <class T> operator T() const {
    if constexpr (std::is_same_v<T, float>)
      return std::bit_cast<float>(uint32_t(word));
    else if constexpr (std::is_same_v<T, double>)
      return std::bit_cast<double>(word);
    else if constexpr (std::is_same_v<T, bool>)
      return word & 1;
    else
      return T(word);
  }
};

/// Signed values are extended, as a load or conversion into a wider register
/// does.
template <class T> Word toWord(T value) {
  if constexpr (std::is_same_v<T, float>)
    return std::bit_cast<uint32_t>(value);
  else if constexpr (std::is_same_v<T, double>)
    return std::bit_cast<Word>(value);
  else
    return Word(value);
}

/// Calls `F` with as many of the arguments as it takes.
template <class F, class... Taken>
[[gnu::always_inline]] inline Word callWithFirst(const Bits *rest,
                                                 Taken... taken) {
  if constexpr (std::is_invocable_v<F, Taken...>)
    return toWord(F()(taken...));
  else
    return callWithFirst<F>(rest + 1, taken..., *rest);
}

template <class F, class... Taken> constexpr unsigned countArguments() {
  if constexpr (std::is_invocable_v<F, Taken...>)
    return sizeof...(Taken);
  else
    return countArguments<F, Taken..., Bits>();
}

template <class F>
[[gnu::always_inline]] inline void applyToLanes(Word *result, const Word *a,
                                                const Word *b, const Word *c,
                                                const Word *d) {
  // The result may be a source, so it is stored last.
  Word values[warpSize];
  for (unsigned i = 0; i < warpSize; ++i) {
    Bits sources[] = {{a[i]}, {b[i]}, {c[i]}, {d[i]}};
    values[i] = callWithFirst<F>(sources);
  }
  __builtin_memcpy(result, values, sizeof values);
}

template <class F>
[[gnu::target("avx2,fma")]] void applyWithAVX2(Word *result, const Word *a,
                                               const Word *b, const Word *c,
                                               const Word *d) {
  applyToLanes<F>(result, a, b, c, d);
}

/// An instruction that only computes one register from others.
struct Operation {
  LaneFunction function = nullptr;
  unsigned numSources = 0;
  int rounding = FE_TONEAREST;
  /// Passed after the sources, to choose among the function's variants.
  std::optional<Word> variant;

  Operation() = default;

  /// Lanes that are idle hold anything, so `F` must never trap.
  template <class F>
  Operation(F, std::optional<Word> variant = {})
      : function(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")
                     ? applyWithAVX2<F>
                     : applyToLanes<F>),
        numSources(countArguments<F>() - variant.has_value()),
        variant(variant) {}
};

/// Calls `make` with a value of the C++ type for `type`.
template <class F> Operation withType(Type type, F make) {
  bool isSigned = type.kind == 's';
  if (type.kind == 'f')
    return type.bits == 32 ? make(float()) : make(double());
  switch (type.bits) {
  case 8:
    return isSigned ? make(int8_t()) : make(uint8_t());
  case 16:
    return isSigned ? make(int16_t()) : make(uint16_t());
  case 32:
    return isSigned ? make(int32_t()) : make(uint32_t());
  case 64:
    return isSigned ? make(int64_t()) : make(uint64_t());
  }
  return {};
}

/// Takes `.rz`, `.rm`, `.rp` or `.rn`.
int takeRounding(Mnemonic &name);

/// The operation for `cvt`, which has no function if it is not supported.
Operation findConversion(Mnemonic &name);

/// Refuses what is not supported.
const Operation &findOperation(std::string_view mnemonic);

} // namespace standin

#endif // CEL_TEST_GPU_DRIVER_LANES_H
