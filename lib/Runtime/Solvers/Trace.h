//===- Trace.h - Records a pass over vectors as a cel model -----*- C++ -*-===//

#ifndef CEL_LIB_RUNTIME_SOLVERS_TRACE_H
#define CEL_LIB_RUNTIME_SOLVERS_TRACE_H

#include <cstdint>
#include <deque>
#include <string>
#include <tuple>
#include <type_traits>
#include <vector>

namespace cel::runtime {

template <typename T> struct Traced;

/// The operations on `Traced` numbers in this thread, for as long as it lives.
class Trace {
public:
  enum class Type : uint8_t { Mask, F32, F64 };
  template <typename T>
  static constexpr Type typeOf = std::is_same_v<T, bool>    ? Type::Mask
                                 : std::is_same_v<T, float> ? Type::F32
                                                            : Type::F64;
  // clang-format off
  enum class Op : uint8_t {
    Array, Scalar, Constant, Convert, Neg, Abs, Sqrt, Not, Add, Sub, Mul, Div,
    And, Or, Where, Eq, Ne, Lt, Le, Gt, Ge, Sum
  };
  // clang-format on

  struct Node {
    auto operator<=>(const Node &) const = default;

    Op op;
    Type type;
    int a = -1, b = -1, c = -1;
    /// Of a constant.
    double value = 0;
  };

  /// All that the text depends on. Its arrays and scalars are its variables.
  struct Model {
    auto operator<=>(const Model &) const = default;
    std::string print() const;

    int64_t length;
    std::vector<Node> nodes;
    std::vector<int> results;
  };

  /// What a variable of the model is, in one run.
  struct Input {
    /// Null for a scalar.
    void *array;
    double value;
    Type type;
  };
  /// An array that a result replaces, or else a factor on its sum.
  struct Output {
    void *array;
    double factor;
  };
  struct Call {
    Model model;
    std::vector<Input> inputs;
    /// The sums come first.
    std::vector<Output> outputs;
  };

  explicit Trace(int64_t length);
  ~Trace();
  Trace(const Trace &) = delete;
  static Trace &get();

  int add(const Node &node, void *array = nullptr, double value = 0);
  int addScalar(Type type, double value);
  /// Returns its place among the sums.
  size_t addSum(int terms, double factor);

  /// An element that stands for the whole array, and may be assigned to.
  template <typename T> Traced<T> *addArray(void *array) {
    return keep<T>(array, add({Op::Array, typeOf<T>}, array));
  }
  template <typename T> const Traced<T> *addConstant(T value) {
    return keep<T>(nullptr, add({Op::Constant, typeOf<T>, -1, -1, -1, value}));
  }

  /// Leaves out what no result depends on.
  Call finish() const;

private:
  template <typename T> struct Element {
    void *array;
    int before;
    Traced<T> now;
  };
  template <typename T> Traced<T> *keep(void *array, int node) {
    auto &list = std::get<std::deque<Element<T>>>(elements);
    return &list.emplace_back(array, node, Traced<T>::at(node)).now;
  }

  int64_t length;
  std::vector<Node> nodes;
  /// For each node.
  std::vector<Input> inputs;
  std::vector<std::pair<int, double>> sums;
  std::tuple<std::deque<Element<float>>, std::deque<Element<double>>> elements;
};

/// A bool, float or double that differs from element to element. A plain number
/// that meets one becomes a scalar variable, so its value is not compiled in.
template <typename T> struct Traced {
  Traced() = default;
  Traced(double value)
      : node(Trace::get().addScalar(Trace::typeOf<T>, value)) {}
  template <typename From>
  explicit(sizeof(From) > sizeof(T)) Traced(Traced<From> from)
      : node(apply(Trace::Op::Convert, from.node).node) {}

  static Traced at(int node) {
    Traced traced;
    traced.node = node;
    return traced;
  }
  static Traced apply(Trace::Op op, int a, int b = -1, int c = -1) {
    return at(Trace::get().add({op, Trace::typeOf<T>, a, b, c}));
  }

  int node = -1;
};

template <typename T> struct PlainOf : std::type_identity<T> {};
template <typename T> struct PlainOf<Traced<T>> : std::type_identity<T> {};
/// The type of the numbers that `T` is, or stands for.
template <typename T> using Plain = typename PlainOf<T>::type;

template <typename... Ts>
concept Tracing = (std::is_arithmetic_v<Plain<Ts>> && ...) &&
                  !(std::is_arithmetic_v<Ts> && ...);

/// Follows the usual arithmetic conversions.
template <typename A, typename B>
using Common = Traced<std::common_type_t<Plain<A>, Plain<B>>>;

#define CEL_TRACE_OPERATOR(symbol, op, ...)                                    \
  template <typename A, typename B>                                            \
    requires Tracing<A, B>                                                     \
  auto operator symbol(A a, B b) {                                             \
    Common<A, B> left = a, right = b;                                          \
    return __VA_ARGS__::apply(Trace::Op::op, left.node, right.node);           \
  }
CEL_TRACE_OPERATOR(+, Add, Common<A, B>)
CEL_TRACE_OPERATOR(-, Sub, Common<A, B>)
CEL_TRACE_OPERATOR(*, Mul, Common<A, B>)
CEL_TRACE_OPERATOR(/, Div, Common<A, B>)
CEL_TRACE_OPERATOR(&&, And, Traced<bool>)
CEL_TRACE_OPERATOR(||, Or, Traced<bool>)
CEL_TRACE_OPERATOR(==, Eq, Traced<bool>)
CEL_TRACE_OPERATOR(!=, Ne, Traced<bool>)
CEL_TRACE_OPERATOR(<, Lt, Traced<bool>)
CEL_TRACE_OPERATOR(<=, Le, Traced<bool>)
CEL_TRACE_OPERATOR(>, Gt, Traced<bool>)
CEL_TRACE_OPERATOR(>=, Ge, Traced<bool>)
#undef CEL_TRACE_OPERATOR

template <typename T> void operator+=(Traced<T> &a, Traced<T> b) { a = a + b; }
inline Traced<bool> operator!(Traced<bool> a) {
  return Traced<bool>::apply(Trace::Op::Not, a.node);
}
template <typename T> Traced<T> operator-(Traced<T> a) {
  return Traced<T>::apply(Trace::Op::Neg, a.node);
}
template <typename T> Traced<T> abs(Traced<T> a) {
  return Traced<T>::apply(Trace::Op::Abs, a.node);
}
template <typename T> Traced<T> sqrt(Traced<T> a) {
  return Traced<T>::apply(Trace::Op::Sqrt, a.node);
}

template <typename Condition, typename A, typename B>
  requires Tracing<Condition, A, B>
Common<A, B> where(Condition condition, A a, B b) {
  Traced<bool> mask = condition;
  Common<A, B> left = a, right = b;
  return Common<A, B>::apply(Trace::Op::Where, mask.node, left.node,
                             right.node);
}

inline Traced<double> times(Traced<double> a, Traced<double> b) {
  return a * b;
}
template <typename T> Traced<double> square(Traced<T> a) {
  Traced<double> wide = a;
  return wide * wide;
}

/// A sum over all elements, which starts from zero and can only be scaled.
class TracedSum {
public:
  TracedSum() = default;

  template <typename T> TracedSum &operator+=(Traced<T> term) {
    terms = terms.node < 0 ? Traced<double>(term) : terms + term;
    return *this;
  }
  /// For OpenMP's reductions.
  TracedSum operator+(const TracedSum &other) const {
    TracedSum sum = *this;
    return other.terms.node < 0 ? sum : sum += other.terms;
  }
  TracedSum operator*(double by) const { return {terms, factor * by}; }
  TracedSum operator/(double by) const { return {terms, factor / by}; }

  /// Makes it a result, and gives a ticket for it: its place, counted from 1.
  /// With no terms it is just 0.
  operator double() const {
    return terms.node < 0 ? 0
                          : static_cast<double>(
                                Trace::get().addSum(terms.node, factor) + 1);
  }

private:
  TracedSum(Traced<double> terms, double factor)
      : terms(terms), factor(factor) {}

  Traced<double> terms;
  double factor = 1;
};

} // namespace cel::runtime

#endif // CEL_LIB_RUNTIME_SOLVERS_TRACE_H
