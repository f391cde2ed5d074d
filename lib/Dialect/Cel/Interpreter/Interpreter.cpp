//===- Interpreter.cpp - The reference semantics of the dialect -----------===//
//
// Each op is its definition, written out. Nothing here is shared with a
// lowering, so that it can judge them.
//
//===----------------------------------------------------------------------===//

#include "cel/Dialect/Cel/Interpreter/Interpreter.h"

#include "Matrices.h"
#include "cel/Dialect/Cel/IR/Matrices.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/IR/Scalar.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numbers>
#include <span>

using namespace mlir;
using namespace mlir::cel;

/// Keeps a model that is too large from exhausting memory.
static constexpr int64_t maxInterpretedElements = int64_t{1} << 28;

using Index = ArrayRef<int64_t>;

static int64_t flatten(Index index, Index shape) {
  int64_t position = 0;
  for (auto [i, extent] : llvm::zip(index, shape))
    position = position * extent + i;
  return position;
}

static Scalar at(const Field &field, Index index) {
  return field.values[flatten(index, field.shape)];
}

static Scalar &at(Field &field, Index index) {
  return field.values[flatten(index, field.shape)];
}

static void forEachIndex(Index shape, function_ref<void(Index)> visit) {
  Indices index(shape.size(), 0);
  for (int64_t left = ShapedType::getNumElements(shape); left > 0; --left) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis])
        break;
      index[axis] = 0;
    }
  }
}

static void fill(Field &field, function_ref<Scalar(Index)> element) {
  forEachIndex(field.shape, [&](Index i) { at(field, i) = element(i); });
}

static Field makeZeros(Index shape) {
  return {shape.vec(), std::vector<Scalar>(ShapedType::getNumElements(shape))};
}

static Indices step(Index starts, Index strides, Index index) {
  Indices result;
  for (auto [start, stride, i] : llvm::zip(starts, strides, index))
    result.push_back(start + stride * i);
  return result;
}

static Field transform(Field field, Index axes, bool centered, double sign) {
  for (int64_t axis : axes) {
    int64_t n = field.shape[axis], centre = centered ? n / 2 : 0;
    int64_t stride =
        ShapedType::getNumElements(Index(field.shape).drop_front(axis + 1));
    std::vector<Scalar> roots(n), output(field.values.size());
    for (int64_t k = 0; k < n; ++k)
      roots[k] =
          std::polar(1 / std::sqrt(n), sign * 2 * std::numbers::pi * k / n);
    for (int64_t position = 0; position < std::ssize(output); ++position) {
      int64_t k = position / stride % n, first = position - k * stride;
      for (int64_t j = 0; j < n; ++j)
        output[position] += field.values[first + j * stride] *
                            roots[wrap((j - centre) * (k - centre), n)];
    }
    field.values = std::move(output);
  }
  return field;
}

/// Where a tap at `i` reads along an axis of extent `n`; -1 for nowhere.
static int64_t resolveTap(int64_t i, int64_t n, StringRef boundary) {
  if (boundary == "periodic")
    return wrap(i, n);
  if (boundary == "clamp" || (boundary == "reflect" && n == 1))
    return std::clamp<int64_t>(i, 0, n - 1);
  if (boundary == "reflect")
    return std::min(wrap(i, 2 * n - 2), wrap(-i, 2 * n - 2));
  return i >= 0 && i < n ? i : -1;
}

static void sumWindows(WindowSumOp op, const Field &x, Field &y) {
  size_t axis = op.getAxis();
  int64_t dilation = op.getDilationAttr().getInt();
  forEachIndex(y.shape, [&](Index i) {
    Indices source(i);
    int64_t first =
        op.getOffsetAttr().getInt() + op.getStrideAttr().getInt() * i[axis];
    for (int64_t tap : llvm::seq(first, first + op.getWidthAttr().getInt())) {
      source[axis] = resolveTap(tap / dilation, x.shape[axis],
                                op.getPeriodic() ? "periodic" : "zero");
      if (tap % dilation == 0 && source[axis] >= 0)
        at(y, i) += at(x, source);
    }
  });
}

/// Visits each index of `listed` whose position lies in `indexed`, with that
/// one.
template <typename Op>
static void forEachPosition(Op op, const Field &positions, Index listed,
                            Index indexed,
                            function_ref<void(Index, Index)> visit) {
  size_t axis = op.getAxis(), first = axis - op.getBatch();
  forEachIndex(listed, [&](Index i) {
    double position =
        at(positions, i.slice(first, positions.shape.size())).real();
    if (position < 0 || position >= static_cast<double>(indexed[axis]))
      return;
    Indices j(i.take_front(axis));
    j.push_back(static_cast<int64_t>(position));
    llvm::append_range(j, i.drop_front(first + positions.shape.size()));
    visit(i, j);
  });
}

namespace {
class Interpreter {
public:
  /// Runs `block`, with every value given `shape` if there is one.
  FailureOr<std::vector<Field>> run(Block &block, std::vector<Field> arguments,
                                    std::optional<Index> shape = {});

private:
  LogicalResult evaluate(Operation *op, Field &y);
  void evaluatePointwise(Operation *op, Field &y);
  void evaluateGather(GatherOp op, Field &y);
  void evaluateConcat(ConcatOp op, Field &y);
  void evaluateConvolve(ConvolveOp op, Field &y);
  void evaluateContract(ContractOp op, Field &y);
  void evaluateSampling(const Sampling &op, Field &y);
  LogicalResult evaluateStencil(StencilZipOp op);
  LogicalResult evaluateLoop(IterateOp op);
  const Field &get(Value value) const { return fields.at(value); }

  DenseMap<Value, Field> fields;
};

} // namespace

void Interpreter::evaluatePointwise(Operation *op, Field &y) {
  ScalarFunction function = getScalarFunction(op);
  auto operand = [&](unsigned index) -> ArrayRef<Scalar> {
    return get(op->getOperand(index % op->getNumOperands())).values;
  };
  for (auto [result, a, b, c] :
       llvm::zip(y.values, operand(0), operand(1), operand(2)))
    result = function(a, b, c);
}

void Interpreter::evaluateGather(GatherOp op, Field &y) {
  const Field &x = get(op.getInput()), &sources = get(op.getSources());
  size_t axis = op.getAxis();
  forEachIndex(y.shape, [&](Index i) {
    Indices source(i);
    for (int64_t k : llvm::seq(sources.shape[0])) {
      double position = at(sources, {k, i[axis]}).real();
      if (position > -1 && position < static_cast<double>(x.shape[axis])) {
        source[axis] = static_cast<int64_t>(position);
        at(y, i) += at(x, source);
      }
    }
  });
}

void Interpreter::evaluateConvolve(ConvolveOp op, Field &y) {
  const Field &x = get(op.getInput()), &kernel = get(op.getKernel());
  size_t first = x.shape.size() - kernel.shape.size();
  bool complex = isComplex(op.getResult());
  Indices source;
  forEachIndex(kernel.shape, [&](Index j) {
    Scalar tap = at(kernel, j);
    forEachIndex(y.shape, [&](Index i) {
      source.assign(i.begin(), i.end());
      for (size_t axis = first; axis < i.size(); ++axis)
        source[axis] =
            resolveTap(i[axis] + op.getStarts()[axis - first] - j[axis - first],
                       x.shape[axis], op.getPeriodic() ? "periodic" : "zero");
      Scalar value = llvm::is_contained(source, -1) ? 0 : at(x, source);
      at(y, i) += complex ? tap * value : tap.real() * value.real();
    });
  });
}

void Interpreter::evaluateConcat(ConcatOp op, Field &y) {
  Indices starts(y.shape.size(), 0), strides(y.shape.size(), 1);
  for (Value input : op.getInputs()) {
    const Field &x = get(input);
    forEachIndex(x.shape,
                 [&](Index i) { at(y, step(starts, strides, i)) = at(x, i); });
    starts[op.getAxis()] += x.shape[op.getAxis()];
  }
}

void Interpreter::evaluateContract(ContractOp op, Field &y) {
  const Field &a = get(op.getLhs()), &b = get(op.getRhs());
  auto read = [](const Field &x, Index axes, Index summed, Index free) {
    Indices index(x.shape.size());
    for (auto [axis, i] : llvm::zip(axes, summed))
      index[axis] = i;
    for (auto [axis, i] : llvm::zip(getOtherAxes(axes, index.size()), free))
      index[axis] = i;
    return at(x, index);
  };
  size_t split = a.shape.size() - op.getLhsAxes().size();
  bool complex = isComplex(op.getResult());
  forEachIndex(gather(a.shape, op.getLhsAxes()), [&](Index k) {
    forEachIndex(y.shape, [&](Index i) {
      Scalar left = read(a, op.getLhsAxes(), k, i.take_front(split));
      Scalar right = read(b, op.getRhsAxes(), k, i.drop_front(split));
      if (!op.getStrong() || (left != 0.0 && right != 0.0))
        at(y, i) += complex ? left * right : left.real() * right.real();
    });
  });
}

void Interpreter::evaluateSampling(const Sampling &op, Field &y) {
  const Field &x = get(op.getInput());
  auto kernels =
      llvm::map_to_vector(llvm::seq(op.getRank()),
                          [&](int64_t axis) { return op.getKernel(axis); });
  auto widths = llvm::map_to_vector(kernels, std::mem_fn(&Polynomials::taps));
  forEachIndex(op.sampled, [&](Index i) {
    Indices place = gather(i, op.getCoordinateAxes());
    forEachIndex(widths, [&](Index taps) {
      Indices j(i.take_front(op.getLeading()));
      double weight = 1;
      for (auto [axis, tap, kernel, n] :
           llvm::enumerate(taps, kernels, op.getGrid())) {
        auto last =
            static_cast<int64_t>(at(get(op.positions[axis]), place).real());
        if (op.periodic && (last < 0 || last >= n))
          last = n - 1;
        j.push_back(resolveTap(last - (kernel.taps - 1) + tap, n,
                               op.periodic ? "periodic" : "zero"));
        double t = at(get(op.fractions[axis]), place).real(), sum = 0;
        for (int64_t power : llvm::seq(kernel.terms))
          sum += kernel.get(tap, power) * std::pow(t, power);
        weight *= sum;
      }
      bool inside = !llvm::is_contained(j, -1);
      if (!op.spreads())
        at(y, i) += weight * (inside ? at(x, j) : 0);
      else if (inside)
        at(y, j) += weight * at(x, i);
    });
  });
}

LogicalResult Interpreter::evaluateStencil(StencilZipOp op) {
  Index shape = getShape(op.getInputs()[0]);
  size_t first = shape.size() - op.getBoundaries().size();
  std::vector<Field> taps;
  Field outside = makeZeros(shape);
  for (auto [input, offsets] :
       llvm::zip(op.getInputs(), op.getOffsets().getAsRange<ArrayAttr>())) {
    fill(taps.emplace_back(makeZeros(shape)), [&](Index i) {
      Indices source(i);
      for (size_t axis = first; axis < shape.size(); ++axis) {
        auto boundary = cast<StringAttr>(op.getBoundaries()[axis - first]);
        int64_t offset = cast<IntegerAttr>(offsets[axis - first]).getInt();
        source[axis] = resolveTap(i[axis] + offset, shape[axis], boundary);
        if (source[axis] < 0 && boundary == "interior")
          at(outside, i) = 1;
      }
      return llvm::is_contained(source, -1) ? 0 : at(get(input), source);
    });
  }
  auto results =
      Interpreter().run(op.getBody().front(), std::move(taps), shape);
  if (failed(results))
    return failure();
  for (auto [result, field] : llvm::zip(op.getResults(), *results)) {
    fill(field,
         [&](Index i) { return at(outside, i) == 1.0 ? 0 : at(field, i); });
    fields[result] = std::move(field);
  }
  return success();
}

LogicalResult Interpreter::evaluateLoop(IterateOp op) {
  std::vector<Field> states, outputs;
  for (Value state : op.getStates())
    states.push_back(get(state));
  for (Value output : op.getResults().drop_front(states.size()))
    outputs.push_back(makeZeros(getShape(output)));
  auto getRow = [&](auto &stack, size_t step) {
    size_t size = stack.values.size() / op.getSteps();
    return std::span(stack.values)
        .subspan((op.getReverse() ? op.getSteps() - 1 - step : step) * size,
                 size);
  };
  for (size_t step = 0; step < op.getSteps(); ++step) {
    for (Value input : op.getInputs()) {
      auto row = getRow(get(input), step);
      states.push_back(
          {getShape(input).drop_front().vec(), {row.begin(), row.end()}});
    }
    for (Value capture : op.getCaptures())
      states.push_back(get(capture));
    auto yielded = Interpreter().run(op.getStep(), std::move(states));
    if (failed(yielded))
      return failure();
    states = std::move(*yielded);
    for (auto [output, row] :
         llvm::zip(outputs, llvm::drop_begin(states, op.getNumStates())))
      llvm::copy(row.values, getRow(output, step).begin());
    states.resize(op.getNumStates());
  }
  for (auto [result, field] :
       llvm::zip(op.getResults(), llvm::concat<Field>(states, outputs)))
    fields[result] = std::move(field);
  return success();
}

LogicalResult Interpreter::evaluate(Operation *op, Field &y) {
  if (auto constant = matchConstant(op->getResult(0))) {
    llvm::fill(y.values, *constant);
    return success();
  }
  const Field &x = get(op->getOperand(0));
  if (op->hasTrait<Pointwise>()) {
    evaluatePointwise(op, y);
  } else if (auto ft = dyn_cast<FtOp>(op)) {
    y = transform(x, ft.getAxes(), ft.getCentered(), -1);
  } else if (auto ift = dyn_cast<IftOp>(op)) {
    y = transform(x, ift.getAxes(), ift.getCentered(), 1);
  } else if (auto dot = dyn_cast<DotOp>(op)) {
    for (auto [a, b] : llvm::zip(x.values, get(dot.getRhs()).values))
      y.values[0] += a.real() * b.real() + a.imag() * b.imag();
  } else if (auto broadcast = dyn_cast<BroadcastOp>(op)) {
    fill(y, [&](Index i) {
      Indices source = gather(i, broadcast.getAxes());
      for (auto [j, extent] : llvm::zip(source, x.shape))
        j %= extent;
      return at(x, source);
    });
  } else if (auto reduce = dyn_cast<ReduceOp>(op)) {
    Indices kept = getOtherAxes(reduce.getAxes(), x.shape.size());
    forEachIndex(x.shape, [&](Index i) { at(y, gather(i, kept)) += at(x, i); });
  } else if (auto largest = dyn_cast<ReduceMaxOp>(op)) {
    Indices kept = getOtherAxes(largest.getAxes(), x.shape.size());
    llvm::fill(y.values, -HUGE_VAL);
    forEachIndex(x.shape, [&](Index i) {
      Scalar &best = at(y, gather(i, kept)), value = at(x, i);
      if (value.real() > best.real() || std::isnan(value.real()))
        best = value;
    });
  } else if (auto transpose = dyn_cast<TransposeOp>(op)) {
    forEachIndex(x.shape, [&](Index i) {
      at(y, gather(i, transpose.getAxes())) = at(x, i);
    });
  } else if (isa<ReshapeOp, KeepSignOp>(op)) {
    y.values = x.values;
  } else if (auto slice = dyn_cast<SliceOp>(op)) {
    fill(y, [&](Index i) {
      return at(x, step(slice.getStarts(), slice.getStrides(), i));
    });
  } else if (auto pad = dyn_cast<PadOp>(op)) {
    forEachIndex(x.shape, [&](Index i) {
      at(y, step(pad.getStarts(), pad.getStrides(), i)) = at(x, i);
    });
  } else if (auto roll = dyn_cast<RollOp>(op)) {
    forEachIndex(x.shape, [&](Index i) {
      Indices target(i);
      for (auto [j, shift, n] : llvm::zip(target, roll.getShifts(), x.shape))
        j = (j + wrap(shift, n)) % n;
      at(y, target) = at(x, i);
    });
  } else if (auto lookup = dyn_cast<GatherOp>(op)) {
    evaluateGather(lookup, y);
  } else if (auto window = dyn_cast<WindowSumOp>(op)) {
    sumWindows(window, x, y);
  } else if (auto take = dyn_cast<TakeOp>(op)) {
    forEachPosition(take, get(take.getPositions()), y.shape, x.shape,
                    [&](Index i, Index j) { at(y, i) = at(x, j); });
  } else if (auto scatter = dyn_cast<ScatterAddOp>(op)) {
    forEachPosition(scatter, get(scatter.getPositions()), x.shape, y.shape,
                    [&](Index i, Index j) { at(y, j) += at(x, i); });
  } else if (auto convolve = dyn_cast<ConvolveOp>(op)) {
    evaluateConvolve(convolve, y);
  } else if (isMatrixOp(op)) {
    evaluateMatrices(op, x, get(op->getOperands().back()), y);
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    evaluateConcat(concat, y);
  } else if (auto contract = dyn_cast<ContractOp>(op)) {
    evaluateContract(contract, y);
  } else if (auto sampling = Sampling::match(op)) {
    evaluateSampling(*sampling, y);
  } else {
    return op->emitOpError("has no value; run --cel-extract-gradient first");
  }
  return success();
}

static LogicalResult checkOp(Operation &op) {
  if (!isa_and_present<CelDialect>(op.getDialect()))
    return op.emitOpError("cannot be interpreted; expected a cel op");
  if (isa<SegmentOp>(op))
    return op.emitOpError("cannot be interpreted; it is a compiled program");
  for (Value result : op.getResults())
    if (getFieldType(result).getNumElements() > maxInterpretedElements)
      return op.emitOpError() << "gives " << result.getType()
                              << "; the interpreter's limit is 2^28 elements";
  return success();
}

FailureOr<std::vector<Field>> Interpreter::run(Block &block,
                                               std::vector<Field> arguments,
                                               std::optional<Index> shape) {
  for (auto [argument, field] : llvm::zip(block.getArguments(), arguments))
    fields[argument] = std::move(field);
  DenseMap<Value, Operation *> lastUser;
  for (Operation &op : block)
    for (Value operand : op.getOperands())
      lastUser[operand] = &op;

  for (Operation &op : block.without_terminator()) {
    if (failed(checkOp(op)))
      return failure();
    if (auto stencil = dyn_cast<StencilZipOp>(op)) {
      if (failed(evaluateStencil(stencil)))
        return failure();
    } else if (auto loop = dyn_cast<IterateOp>(op)) {
      if (failed(evaluateLoop(loop)))
        return failure();
    } else {
      Field result = makeZeros(shape.value_or(getShape(op.getResult(0))));
      if (failed(evaluate(&op, result)))
        return failure();
      fields[op.getResult(0)] = std::move(result);
    }
    for (Value operand : op.getOperands())
      if (lastUser[operand] == &op)
        fields.erase(operand);
  }
  std::vector<Field> results;
  for (Value result : block.back().getOperands())
    results.push_back(get(result));
  return results;
}

FailureOr<std::vector<Field>> cel::interpret(func::FuncOp function,
                                             ArrayRef<Field> arguments) {
  if (!function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return function.emitError("expected a function of one block that returns");
  if (arguments.size() != function.getNumArguments())
    return function.emitError()
           << "got " << arguments.size() << " arguments; expected "
           << function.getNumArguments();
  std::vector<Field> fields = arguments.vec();
  for (auto [index, argument, field] :
       llvm::enumerate(function.getArguments(), fields)) {
    auto error = [&] {
      return function.emitError("argument ") << index << " ";
    };
    if (failed(verifyField(argument.getType(), error)))
      return failure();
    if (Index(field.shape) != getShape(argument) ||
        std::ssize(field.values) != getFieldType(argument).getNumElements())
      return error() << "has shape [" << Index(field.shape) << "]; expected "
                     << argument.getType();
    if (!isComplex(argument))
      for (Scalar &value : field.values)
        value = isMask(argument) ? value != 0.0 : value.real();
  }
  return Interpreter().run(function.front(), std::move(fields));
}
