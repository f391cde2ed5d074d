//===- GpuFits.cpp - Levenberg-Marquardt with all problems in one block ---===//
//
// The data are put into lanes once. A finished problem goes on being stepped,
// but what it had when it finished is kept apart.
//
//===----------------------------------------------------------------------===//

#include "Fits.h"

#include "cel/Runtime/Status.h"

#include <algorithm>
#include <numeric>
#include <utility>

using namespace cel::runtime;

namespace {
class GpuFits : FitSignature {
public:
  GpuFits(Problem &problem, const FitSignature &signature)
      : FitSignature(signature), problem(problem), fit(problem.objective),
        device(fit.device), space(fit, fit.getRows(Role::Result).first(1)) {}

  void solve();

private:
  std::byte *allocate(int64_t bytes);
  std::byte *getRow(std::byte *rows, int64_t row) const {
    return rows + row * rowBytes;
  }
  void fill(std::byte *rows, int64_t numRows, double value);
  void move(const Share &share, void *array, void *rows, bool toLanes);
  void moveVariables(void *const *arrays, std::byte *rows, bool toLanes);
  void start();
  void iterate();
  std::vector<double> read(std::byte *row) const;

  Problem &problem;
  Instance &fit;
  Device &device;
  /// Its one block is a row.
  Space space;
  std::vector<DeviceMemory> memory;
  std::byte *block = nullptr;
  /// Rows for the stop, the value, the point and the errors. They take turns.
  enum Kept { Stop, Value, Point };
  std::byte *kept = nullptr, *nextKept = nullptr;
  Vector inputs, outputs;
  double numActive = 0;
};
} // namespace

std::byte *GpuFits::allocate(int64_t bytes) {
  require(device.checkFits(static_cast<double>(bytes), "the solver"));
  require(device.allocate(bytes, memory.emplace_back()));
  return memory.back().get();
}

void GpuFits::fill(std::byte *rows, int64_t numRows, double value) {
  for (int64_t row = 0; row < numRows; ++row)
    space.fill({getRow(rows, row)}, value);
}

static std::string join(std::span<const int64_t> numbers, const char *between) {
  std::string text;
  for (int64_t number : numbers)
    text += (text.empty() ? "" : between) + std::to_string(number);
  return text;
}

/// Copies between an array and its rows, which have its inner axes first.
void GpuFits::move(const Share &share, void *array, void *rows, bool toLanes) {
  const Buffer &whole = fit.program.buffers[share.row];
  const int64_t *given = fit.program.integers + whole.shape;
  std::vector<int64_t> shape(given, given + whole.rank);
  std::string map(share.map);
  // In the order of `ElementType`.
  constexpr std::array names{
      "", "i1", "f32", "f64", "complex<f32>", "complex<f64>", "i32", "i64"};
  std::string element = names[static_cast<size_t>(whole.type)];
  if (whole.role == Role::Variable && element.starts_with("complex")) {
    element = numberBytes == sizeof(float) ? "f32" : "f64";
    shape.push_back(2);
    map.push_back('.');
  }

  // A dot sorts before the digits of the problems' axes.
  std::vector<int64_t> order(map.size()), inverse(map.size()), sorted, axes;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(map[i], i); });
  int64_t inner = std::ranges::count(map, '.');
  for (int64_t i = 0; int64_t axis : order) {
    sorted.push_back(shape[axis]);
    axes.push_back(i < inner ? i : inner + map[axis] - '0');
    inverse[axis] = i++;
  }
  std::vector<int64_t> all(sorted.begin(), sorted.begin() + inner);
  all.insert(all.end(), extents.begin(), extents.end());
  bool isMask = whole.type == ElementType::Bool;
  void *from = toLanes ? array : rows, *to = toLanes ? rows : array;
  if (std::ranges::is_sorted(order) && all == shape && !isMask)
    return require(device.copy(to, from, whole.bytes));

  std::string body, type, argument;
  auto getType = [&](std::span<const int64_t> extents) {
    return "tensor<" + join(extents, "x") + (extents.empty() ? "" : "x") +
           element + ">";
  };
  int last = 0;
  auto apply = [&](const std::string &op, const std::string &attributes,
                   std::span<const int64_t> result) {
    body += "  %" + std::to_string(last + 1) + " = cel." + op + " %" +
            std::to_string(last) + attributes + " : " + type + " -> ";
    body += (type = getType(result)) + "\n";
    ++last;
  };
  argument = type = getType(toLanes ? shape : sorted);
  apply("transpose", " axes [" + join(toLanes ? order : inverse, ", ") + "]",
        toLanes ? sorted : shape);
  if (toLanes)
    apply("broadcast", " axes [" + join(axes, ", ") + "]", all);
  if (isMask) {
    element = "f32";
    apply("convert", "", all);
  }
  // A variable cannot be a mask or hold positions.
  std::string role =
      isMask || whole.type > ElementType::C128 ? "parameter" : "variable";
  Batch(fit).add("func.func @lanes(%0: " + argument + " {cel." + role +
                     " = \"x\"}) -> " + type + " {\n" + body + "  return %" +
                     std::to_string(last) + " : " + type + "\n}\n",
                 from, to);
}

void GpuFits::moveVariables(void *const *arrays, std::byte *rows,
                            bool toLanes) {
  for (size_t v = 0; v < problem.x.size(); ++v) {
    if (arrays[v])
      move(shares[v], arrays[v], rows, toLanes);
    rows = getRow(rows, std::ssize(shares[v].rows.offsets));
  }
}

void GpuFits::start() {
  block = allocate(layout.end * rowBytes);
  kept = allocate((Point + 2 * unknowns) * rowBytes);
  nextKept = allocate((Point + 2 * unknowns) * rowBytes);
  require(device.zero(block, layout.tried * rowBytes));
  fill(getRow(block, layout.lower), unknowns, -INFINITY);
  fill(getRow(block, layout.upper), unknowns, INFINITY);
  fill(getRow(block, layout.tolerance), 1, problem.getTolerance());
  fill(getRow(kept, Stop), 1, CEL_STOP_ITERATION_LIMIT);
  fill(getRow(kept, Value), 1 + 2 * unknowns, NAN);
  moveVariables(problem.x.data(), block, true);
  moveVariables(problem.bounds.lower.data(), getRow(block, layout.lower), true);
  moveVariables(problem.bounds.upper.data(), getRow(block, layout.upper), true);

  inputs = problem.x;
  auto blocks = fit.getRows(Role::Variable).subspan(problem.x.size());
  std::byte *next = block;
  for (size_t i = 0; i < blocks.size(); ++i) {
    int64_t bytes = fit.program.buffers[blocks[i]].bytes;
    if (i < problem.x.size()) {
      inputs.push_back(std::exchange(next, next + bytes));
      continue;
    }
    inputs.push_back(allocate(bytes));
    move(shares[i], const_cast<void *>(fit.getAddress(shares[i].row)),
         inputs.back(), true);
  }
  for (int64_t row = layout.tried; row < layout.lower; ++row)
    outputs.push_back(getRow(block, row));
}

void GpuFits::iterate() {
  Instance &step = *problem.step;
  if (!problem.run(fit, inputs, outputs) ||
      !problem.run(step, placeStep(step, Role::Variable, block),
                   placeStep(step, Role::Result, block)))
    return;
  ++problem.evaluations;
  struct Sums {
    double active, started, value;
  };
  Sums sums = space.sum<Sums>([&]<typename T>(Chunk<T> at, Sums &out) {
    auto get = [&](std::byte *rows, int64_t row) {
      return at({getRow(rows, row)});
    };
    constexpr int unfinished = CEL_STOP_ITERATION_LIMIT;
    Total<T> active{}, started{}, value{};
    for (int i = 0; i < at.size; ++i) {
      auto keep = [&](auto isNew, int64_t from, int64_t to) {
        return get(nextKept, to)[i] =
                   where(isNew, get(block, from)[i], get(kept, to)[i]);
      };
      auto wasActive = get(kept, Stop)[i] == unfinished;
      T stop = keep(wasActive, layout.stop, Stop);
      T own = keep(wasActive, layout.state + layout.value, Value);
      auto finishes = wasActive && stop != unfinished;
      for (int64_t row = 0; row < unknowns; ++row) {
        keep(wasActive, layout.point + row, Point + row);
        keep(finishes, layout.errors + row, Point + unknowns + row);
      }
      // A problem that could not start is left out of the value.
      auto hasStarted = stop != int{CEL_STOP_NON_FINITE_START};
      active += stop == unfinished;
      started += hasStarted;
      value += where(hasStarted, own, 0);
    }
    out = {active, started, value};
  })[0];
  std::swap(kept, nextKept);
  require(
      device.copy(block, getRow(block, layout.state), layout.tried * rowBytes));
  moveVariables(problem.x.data(), getRow(kept, Point), false);
  numActive = sums.active;
  problem.value =
      sums.started > 0 ? sums.value : read(getRow(kept, Value)).front();
}

std::vector<double> GpuFits::read(std::byte *row) const {
  if (numberBytes == sizeof(double))
    return space.read<double>({row}, 0);
  std::vector<float> numbers = space.read<float>({row}, 0);
  return {numbers.begin(), numbers.end()};
}

void GpuFits::solve() {
  start();
  iterate();
  bool isStopped = false;
  while (numActive > 0 && problem.iterations < problem.maxIterations &&
         !problem.interrupted && !isStopped) {
    iterate();
    isStopped = !problem.interrupted &&
                problem.report(++problem.iterations, problem.value);
  }
  if (void *const *errors = problem.structure.errors)
    moveVariables(errors, getRow(kept, Point + unknowns), false);
  std::vector<double> numbers = read(getRow(kept, Stop));
  std::vector<unsigned char> stops(numbers.begin(), numbers.end());
  finishFits(problem, stops, isStopped);
}

CelStatus cel::runtime::fitOnGpu(Problem &problem,
                                 const FitSignature &signature) {
  if (signature.lanes != signature.count)
    return fail(CEL_INVALID_ARGUMENT,
                "on a GPU, the fit and the step must be extracted with the "
                "option 'gpu'");
  GpuFits(problem, signature).solve();
  return CEL_OK;
}
