//===- Arithmetic.cpp - PTX's arithmetic instructions ---------------------===//

#include "Lanes.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

using namespace standin;

/// The outcomes of a comparison, and the classes of a floating-point value.
enum Outcome { Less = 1, Equal = 2, Greater = 4, Unordered = 8 };
enum Class { Normal = 1, Subnormal = 2, Infinite = 4, NotANumber = 8 };

using Tests = std::initializer_list<std::pair<std::string_view, unsigned>>;

static Word takeTest(Mnemonic &name, Tests tests) {
  for (auto [test, accepted] : tests)
    if (name.take(test))
      return accepted;
  name.refuse();
}

template <class T> static Operation comparison(Mnemonic &name) {
  Word test = takeTest(name, {{"lt", Less},
                              {"lo", Less},
                              {"le", Less | Equal},
                              {"ls", Less | Equal},
                              {"eq", Equal},
                              {"ne", Less | Greater},
                              {"ge", Greater | Equal},
                              {"hs", Greater | Equal},
                              {"gt", Greater},
                              {"hi", Greater},
                              {"num", Less | Equal | Greater},
                              {"nan", Unordered},
                              {"ltu", Unordered | Less},
                              {"leu", Unordered | Less | Equal},
                              {"equ", Unordered | Equal},
                              {"neu", Unordered | Less | Greater},
                              {"geu", Unordered | Greater | Equal},
                              {"gtu", Unordered | Greater}});
  auto compare = [](T a, T b, unsigned accepted) {
    unsigned outcome = a < b    ? Less
                       : a == b ? Equal
                       : a > b  ? Greater
                                : Unordered;
    return (outcome & accepted) != 0;
  };
  return {compare, test};
}

template <class T> static Operation classification(Mnemonic &name) {
  Word test = takeTest(name, {{"normal", Normal},
                              {"subnormal", Subnormal},
                              {"finite", Normal | Subnormal},
                              {"infinite", Infinite},
                              {"number", Normal | Subnormal | Infinite},
                              {"notanumber", NotANumber}});
  // PTX counts zero as normal.
  auto classify = [](T a, unsigned accepted) {
    unsigned found = std::isnan(a)                ? NotANumber
                     : std::isinf(a)              ? Infinite
                     : std::isnormal(a) || a == 0 ? Normal
                                                  : Subnormal;
    return (found & accepted) != 0;
  };
  return {classify, test};
}

/// Orders -0 below +0.
template <class T, bool IsMax> static Operation extreme(Mnemonic &name) {
  auto choose = [](T a, T b, bool keepsNaN) {
    if (a != a || b != b)
      return (a != a) == keepsNaN ? a : b;
    return (a == b ? std::signbit(a) : a < b) != IsMax ? a : b;
  };
  return {choose, name.take("NaN")};
}

template <class T> static Operation roundedOperation(std::string_view op) {
  if (op == "add")
    return [](T a, T b) { return a + b; };
  if (op == "sub")
    return [](T a, T b) { return a - b; };
  if (op == "mul")
    return [](T a, T b) { return a * b; };
  if (op == "div")
    return [](T a, T b) { return a / b; };
  if (op == "fma" || op == "mad")
    return [](T a, T b, T c) { return std::fma(a, b, c); };
  if (op == "rcp")
    return [](T a) { return 1 / a; };
  if (op == "sqrt")
    return [](T a) { return std::sqrt(a); };
  return {};
}

template <class T> static Operation floatOperation(Mnemonic &name) {
  std::string_view op = name.op;
  if (op == "neg")
    return [](T a) { return -a; };
  if (op == "abs")
    return [](T a) { return std::abs(a); };
  if (op == "copysign")
    return [](T sign, T magnitude) { return std::copysign(magnitude, sign); };
  if (op == "min")
    return extreme<T, false>(name);
  if (op == "max")
    return extreme<T, true>(name);
  if (op == "testp")
    return classification<T>(name);
  Operation operation = roundedOperation<T>(op);
  operation.rounding = takeRounding(name);
  return operation;
}

static Word lowBits(Word count) {
  return count < 64 ? (Word(1) << count) - 1 : ~Word(0);
}

template <class T> static Word shiftRight(T a, uint32_t count) {
  if constexpr (std::is_signed_v<T>)
    return int64_t(a) >> std::min(count, 63u);
  return count < 64 ? Word(a) >> count : 0;
}

template <class T> static Word extractField(T a, uint8_t start, uint8_t size) {
  Word field = shiftRight(a, start), mask = lowBits(size);
  bool isNegative =
      std::is_signed_v<T> && size && (shiftRight(a, start + size - 1) & 1);
  return isNegative ? field | ~mask : field & mask;
}

template <class T> static Word highProduct(T a, T b) {
  using Wide = std::conditional_t<std::is_signed_v<T>, __int128, __uint128_t>;
  return Word(Wide(a) * b >> 8 * sizeof(T));
}

template <class T> static Operation product(Mnemonic &name) {
  bool adds = name.op == "mad";
  // Both are the product of the extended operands.
  if (name.take("lo") || name.take("wide"))
    return adds ? Operation([](T a, T b, Word c) { return Word(a) * b + c; })
                : [](T a, T b) { return Word(a) * b; };
  if (name.take("hi"))
    return adds ? Operation(
                      [](T a, T b, Word c) { return highProduct(a, b) + c; })
                : [](T a, T b) { return highProduct(a, b); };
  return {};
}

template <class T> static Operation integerOperation(Mnemonic &name) {
  std::string_view op = name.op;
  if (op == "mul" || op == "mad")
    return product<T>(name);
  if (op == "abs")
    return [](T a) { return a < 0 ? -Word(a) : Word(a); };
  if (op == "min" && name.take("relu"))
    return [](T a, T b) { return std::max(std::min(a, b), T(0)); };
  if (op == "max" && name.take("relu"))
    return [](T a, T b) { return std::max({a, b, T(0)}); };
  if (op == "min")
    return [](T a, T b) { return std::min(a, b); };
  if (op == "max")
    return [](T a, T b) { return std::max(a, b); };
  // The host would trap on a zero, and on the least value over -1.
  if (op == "div")
    return [](T a, T b) {
      return b == 0 || (b < 0 && b == T(-1)) ? -Word(a) : Word(a / b);
    };
  if (op == "rem")
    return [](T a, T b) { return b == 0 || (b < 0 && b == T(-1)) ? 0 : a % b; };
  if (op == "shr")
    return [](T a, uint32_t count) { return shiftRight(a, count); };
  if (op == "bfe")
    return [](T a, uint8_t start, uint8_t size) {
      return extractField(a, start, size);
    };
  if (op == "szext" && name.take("clamp"))
    return [](T a, uint32_t size) {
      return extractField(a, 0, std::min(size, 32u));
    };
  if (op == "szext" && name.take("wrap"))
    return [](T a, uint32_t size) { return extractField(a, 0, size % 32); };
  if constexpr (std::is_unsigned_v<T>) {
    if (op == "popc")
      return [](T a) { return std::popcount(a); };
    if (op == "clz")
      return [](T a) { return std::countl_zero(a); };
    if (op == "brev")
      return
          [](T a) { return __builtin_bitreverse64(a) >> (64 - 8 * sizeof a); };
  }
  return {};
}

static Word permuteBytes(Word bytes, Word selectors) {
  Word result = 0;
  for (unsigned i = 0; i < 4; ++i, selectors >>= 4) {
    auto byte = int8_t(bytes >> 8 * (selectors & 7));
    result |= Word(uint8_t(selectors & 8 ? byte >> 7 : byte)) << 8 * i;
  }
  return result;
}

static Operation funnelShift(Mnemonic &name) {
  bool clamps = name.take("clamp"), isLeft = name.take("l");
  if (!(clamps || name.take("wrap")) || !(isLeft || name.take("r")))
    return {};
  auto shift = [](uint32_t low, Word high, uint32_t count, unsigned variant) {
    count = variant & 1 ? std::min(count, 32u) : count % 32;
    return (high << 32 | low) >> (variant & 2 ? 32 - count : count);
  };
  return {shift, clamps + 2 * isLeft};
}

/// Those whose result's low bits do not depend on the type.
static Operation wordOperation(Mnemonic &name) {
  std::string_view op = name.op;
  if (op == "add")
    return [](Word a, Word b) { return a + b; };
  if (op == "sub")
    return [](Word a, Word b) { return a - b; };
  if (op == "neg")
    return [](Word a) { return -a; };
  if (op == "and")
    return [](Word a, Word b) { return a & b; };
  if (op == "or")
    return [](Word a, Word b) { return a | b; };
  if (op == "xor")
    return [](Word a, Word b) { return a ^ b; };
  if (op == "not")
    return [](Word a) { return ~a; };
  if (op == "shl")
    return [](Word a, uint32_t count) { return count < 64 ? a << count : 0; };
  if (op == "shf")
    return funnelShift(name);
  if (op == "prmt")
    return
        [](uint32_t a, Word b, Word c) { return permuteBytes(b << 32 | a, c); };
  if (op == "bfi")
    return [](Word field, Word base, uint8_t start, uint8_t size) {
      Word mask = lowBits(start + size) & ~lowBits(start);
      return (base & ~mask) | (field << start % 64 & mask);
    };
  if (op == "lop3")
    return [](Word a, Word b, Word c, Word table) {
      Word result = 0;
      for (unsigned i = 0; i < 8; ++i)
        if (table >> i & 1)
          result |= (i & 4 ? a : ~a) & (i & 2 ? b : ~b) & (i & 1 ? c : ~c);
      return result;
    };
  return {};
}

static Operation decode(Mnemonic &name) {
  if (name.op == "cvt")
    return findConversion(name);
  Type type = name.takeType();
  if (name.op == "mov")
    return [](Word a) { return a; };
  if (name.op == "selp")
    return [](Word a, Word b, bool first) { return first ? a : b; };
  if (type.kind != 'f')
    if (Operation operation = wordOperation(name); operation.function)
      return operation;
  return withType(type, [&]<class T>(T) {
    if constexpr (sizeof(T) == 1)
      return Operation();
    else if (name.op == "setp")
      return comparison<T>(name);
    else if constexpr (std::is_floating_point_v<T>)
      return floatOperation<T>(name);
    else
      return integerOperation<T>(name);
  });
}

const Operation &standin::findOperation(std::string_view mnemonic) {
  static auto &known = *new std::unordered_map<std::string, Operation>;
  Operation &found = known[std::string(mnemonic)];
  if (found.function)
    return found;
  Mnemonic name(mnemonic);
  Operation operation = decode(name);
  if (!operation.function)
    name.refuse();
  name.finish();
  return found = operation;
}
