// Scalar code that compiles both to PTX and for the host, whose results the
// stand-in driver must match. Each function maps three words to one.

using U8 = unsigned char;
using U16 = unsigned short;
using U32 = unsigned;
using U64 = unsigned long;
using S8 = signed char;
using S16 = short;
using S32 = int;
using S64 = long;
using U128 = unsigned __int128;

#ifdef __CUDA__
#define DEVICE __attribute__((device))
#define CONSTANT __attribute__((constant))
#define ENTRY extern "C" __attribute__((global))
#define EACH(i, n)                                                             \
  if (S64 i = __nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + \
              __nvvm_read_ptx_sreg_tid_x();                                    \
      i < n)
#else
#define DEVICE
#define CONSTANT
#define ENTRY extern "C"
#define EACH(i, n) for (S64 i = 0; i < n; ++i)
#endif

/// The arrays hold values of type T, packed. NaNs are all stored alike.
#define CASE(T, name, result)                                                  \
  ENTRY void name##_##T(const T *__restrict x, const T *y, const T *z,         \
                        U64 *out, S64 n) {                                     \
    EACH(i, n) {                                                               \
      [[maybe_unused]] T a = x[i], b = y[i], c = z[i];                         \
      auto value = result;                                                     \
      U64 word = 0;                                                            \
      __builtin_memcpy(&word, &value, sizeof value);                           \
      out[i] = value == value ? word : ~0ul;                                   \
    }                                                                          \
  }

#define WIDTH (8 * sizeof a)
#define INTEGER(T)                                                             \
  CASE(T, add, T(a + b - c))                                                   \
  CASE(T, multiply, T(U64(a) * b + c))                                         \
  CASE(T, wide, U64(a) * U64(b) + c)                                           \
  CASE(T, high, T(__int128(a) * b >> WIDTH))                                   \
  CASE(T, divide, T(b &&b != T(-1) ? a / b + c % b : 0))                       \
  CASE(T, byConstant, T(a / 7 + b % 10))                                       \
  CASE(T, logic, T((a & ~b) ^ (c | b)))                                        \
  CASE(T, shift, T((U64(a) << (b & (WIDTH - 1))) ^ (c >> (b & (WIDTH - 1)))))  \
  CASE(T, field, T((a >> 3 & 15) + (T(U64(b) << 2) >> 5)))                     \
  CASE(T, clamp, T(a<b ? b : a> c ? c : a))                                    \
  CASE(T, extremes, T((a < b ? a : b) ^ (b > c ? b : c)))                      \
  CASE(T, absolute, T(a < 0 ? -a : a))                                         \
  CASE(T, compare, (a < b) + 2 * (a == c) + 4 * (b >= c && a != b))            \
  CASE(T, saturate, T(__builtin_elementwise_add_sat(a, b)))                    \
  CASE(T, toFloat, float(a))                                                   \
  CASE(T, toDouble, double(a))
INTEGER(U8)
INTEGER(S8)
INTEGER(U16) INTEGER(S16) INTEGER(U32) INTEGER(S32) INTEGER(U64) INTEGER(S64)

#define BITS(T, N)                                                             \
  CASE(T, leading, __builtin_clzg(a, N) + 256 * __builtin_ctzg(b, N))          \
  CASE(T, population, __builtin_popcountg(a))                                  \
  CASE(T, reverse, __builtin_bitreverse##N(a))                                 \
  CASE(T, swap, __builtin_bswap##N(a))                                         \
  CASE(T, rotate,                                                              \
       T(__builtin_rotateleft##N(a, b) - __builtin_rotateright##N(c, b)))      \
  CASE(T, funnel, T(a << 5 | b >> (N - 5)))
    BITS(U16, 16) BITS(U32, 32) BITS(U64, 64)
        CASE(U64, carry,
             U64(((U128(a) << 64 | b) + U128(b) * c - (U128(c) << 7)) >> 61))

#define EXACT(name, ...) __builtin_elementwise_##name(__VA_ARGS__)
#define FLOAT(T)                                                               \
  CASE(T, add, a + b - c)                                                      \
  CASE(T, multiply, a * -b)                                                    \
  CASE(T, fma, EXACT(fma, a, b, c))                                            \
  CASE(T, divide, a / b)                                                       \
  CASE(T, reciprocal, 1 / a)                                                   \
  CASE(T, root, EXACT(sqrt, EXACT(abs, a)))                                    \
  CASE(T, sign, EXACT(copysign, a, b))                                         \
  CASE(T, number, EXACT(max, EXACT(min, a, b), c) + T(0))                      \
  CASE(T, minimum, EXACT(minimum, a, b))                                       \
  CASE(T, maximum, EXACT(maximum, a, b))                                       \
  CASE(T, floor, EXACT(floor, a))                                              \
  CASE(T, ceil, EXACT(ceil, a))                                                \
  CASE(T, trunc, EXACT(trunc, a))                                              \
  CASE(T, rint, EXACT(rint, a))                                                \
  CASE(T, round, EXACT(round, a))                                              \
  CASE(T, compare, (a < b) + 2 * !(a <= c) + 4 * (b != c) + 8 * (a == c))      \
  CASE(T, classify,                                                            \
       __builtin_isnan(a) + 2 * __builtin_isinf(b) +                           \
           4 * __builtin_isnormal(c))                                          \
  CASE(T, toS16, S16(a > -3e4f && a < 3e4f ? a : 0))                           \
  CASE(T, toS32, S32(a > -2e9f && a < 2e9f ? a : 0))                           \
  CASE(T, toU32, U32(a >= 0 && a < 4e9f ? a : 0))                              \
  CASE(T, toS64, S64(a > -9e18f && a < 9e18f ? a : 0))                         \
  CASE(T, toU64, U64(a >= 0 && a < 1e19f ? a : 0))                             \
  CASE(T, toFloat, float(a))                                                   \
  CASE(T, toDouble, double(a))
            using F32 = float;
using F64 = double;
FLOAT(F32)
FLOAT(F64)

DEVICE double globalTable[5] = {1.5, -2.25, 1e300};
CONSTANT S16 constantTable[4] = {-1, 2, -300, 4};
CASE(U32, tables, globalTable[a % 5] + constantTable[b % 4])

DEVICE static U32 histogram(U32 a, U32 b) {
  U8 counts[8] = {};
  for (; a; a >>= 3)
    ++counts[a & 7];
  return counts[b & 7];
}
CASE(U32, localArray, histogram(a, b))

struct Mixed {
  double wide;
  float narrow;
  S8 tiny;
};
DEVICE __attribute__((noinline)) Mixed split(S32 a, S8 b, U32 *counted) {
  *counted = histogram(a, b);
  return {a * 0.5, float(b), S8(a ^ b)};
}
DEVICE __attribute__((noinline)) double join(S32 a, S32 b) {
  U32 counted;
  if (a & 1)
    return b;
  Mixed parts = split(a, b, &counted);
  return parts.wide + parts.narrow + parts.tiny + counted;
}
CASE(S32, calls, join(a, b) - (c & 2 ? join(c, a) : 0))

DEVICE static U32 walk(U32 a, U32 b) {
  for (U32 steps = b % 9; steps--;)
    switch (a % 8) {
    case 0:
      a = a / 3 + b;
      break;
    case 1:
      a ^= b >> 3;
      break;
    case 2:
      return a + 1;
    case 3:
      a *= 77;
      break;
    case 4:
      a -= b * b;
      break;
    case 5:
      a = ~a >> 1;
      break;
    case 6:
      a += 12345;
      break;
    default:
      a = a << 2 | 1;
    }
  return a;
}
CASE(U32, jumpTable, walk(a, b))

template <class T, int N> DEVICE static auto shuffled(const T *x, S64 i) {
  using Vector = T __attribute__((ext_vector_type(N)));
  Vector v = reinterpret_cast<const Vector *>(x)[i / N];
  v = v * v[N - 1] + v[0];
  return T(v[i % N] - v[1]);
}
#define VECTORS(T)                                                             \
  CASE(T, pairs, (shuffled<T, 2>(x, i)))                                       \
  CASE(T, quads, (shuffled<T, 4>(y, i)))
VECTORS(U8)
VECTORS(S8) VECTORS(S16) VECTORS(U16) VECTORS(U32) VECTORS(F32) VECTORS(F64)
