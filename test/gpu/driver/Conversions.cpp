//===- Conversions.cpp - PTX's cvt instruction ----------------------------===//

#include "Lanes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

using namespace standin;

/// Saturates. A NaN gives 0 if both types are narrow, and else the top bit.
template <class To, class From> static To toInteger(From value) {
  using Limits = std::numeric_limits<To>;
  if (value != value)
    return sizeof(To) < 8 && sizeof(From) < 8
               ? 0
               : To(Word(1) << (8 * sizeof(To) - 1));
  if (value <= From(Limits::min()))
    return Limits::min();
  return value >= From(Limits::max()) ? Limits::max() : To(value);
}

template <class To, class From, class Round> static Operation roundWith(Round) {
  if constexpr (std::is_integral_v<To>)
    return [](From a) { return toInteger<To>(Round()(a)); };
  else if constexpr (std::is_same_v<To, From>)
    return Round();
  return {};
}

template <class To, class From> static Operation convert(Mnemonic &name) {
  if constexpr (std::is_floating_point_v<From>) {
    // A conversion to an integer saturates with or without the modifier.
    if (std::is_integral_v<To>)
      name.take("sat");
    if (name.take("rni"))
      return roundWith<To, From>([](From a) { return std::rint(a); });
    if (name.take("rzi"))
      return roundWith<To, From>([](From a) { return std::trunc(a); });
    if (name.take("rmi"))
      return roundWith<To, From>([](From a) { return std::floor(a); });
    if (name.take("rpi"))
      return roundWith<To, From>([](From a) { return std::ceil(a); });
  }
  if constexpr (std::is_floating_point_v<To>) {
    Operation operation = [](From a) { return To(a); };
    if (name.take("sat"))
      operation = [](From a) { return a > 0 ? std::min(To(a), To(1)) : To(0); };
    operation.rounding = takeRounding(name);
    return operation;
  } else if constexpr (std::is_integral_v<From>) {
    if (!name.take("sat"))
      return [](From a) { return To(a); };
    return [](From a) {
      using Limits = std::numeric_limits<To>;
      return std::in_range<To>(a) ? To(a)
             : a > 0              ? Limits::max()
                                  : Limits::min();
    };
  }
  return {};
}

int standin::takeRounding(Mnemonic &name) {
  return name.take("rn")   ? FE_TONEAREST
         : name.take("rz") ? FE_TOWARDZERO
         : name.take("rm") ? FE_DOWNWARD
         : name.take("rp") ? FE_UPWARD
                           : FE_TONEAREST;
}

Operation standin::findConversion(Mnemonic &name) {
  Type from = name.takeType(), to = name.takeType();
  return withType(from, [&]<class From>(From) {
    return withType(to, [&]<class To>(To) { return convert<To, From>(name); });
  });
}
