//===- Verifiers.cpp - The numbered constraints of each op ----------------===//

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::cel;

static std::string format(ArrayRef<int64_t> values) {
  return llvm::formatv("[{0}]", llvm::make_range(values.begin(), values.end()));
}

static LogicalResult verifyShape(ArrayRef<int64_t> shape,
                                 function_ref<InFlightDiagnostic()> emitError) {
  if (std::ssize(shape) > maxRank)
    return emitError() << "has rank " << shape.size() << "; the limit is "
                       << maxRank;
  int64_t elements = 1;
  for (int64_t extent : shape) {
    if (extent < 1)
      return emitError() << "has the empty shape " << format(shape)
                         << "; expected every extent to be at least 1";
    if (extent > maxElements / elements)
      return emitError() << "has shape " << format(shape)
                         << "; the limit is 2^48 elements";
    elements *= extent;
  }
  return success();
}

LogicalResult cel::verifyField(Type type,
                               function_ref<InFlightDiagnostic()> emitError) {
  if (isField(type))
    return verifyShape(cast<RankedTensorType>(type).getShape(), emitError);
  return emitError() << "has type " << type
                     << "; expected a plain tensor of static shape that holds "
                        "i1, i32, i64, f32, f64, complex<f32> or complex<f64>";
}

LogicalResult cel::verifyFields(Operation *op) {
  for (Type type : op->getOperandTypes())
    if (failed(verifyField(type, [&] { return op->emitOpError("operand "); })))
      return failure();
  for (Type type : op->getResultTypes())
    if (failed(verifyField(type, [&] { return op->emitOpError("result "); })))
      return failure();
  return success();
}

static LogicalResult verifyDistinctAxes(Operation *op, ArrayRef<int64_t> axes,
                                        Value field) {
  int64_t rank = getFieldType(field).getRank();
  for (auto [index, axis] : llvm::enumerate(axes)) {
    if (axis < 0 || axis >= rank)
      return op->emitOpError()
             << "axis " << axis << " is out of range for " << field.getType()
             << "; expected 0 <= axis < " << rank;
    if (llvm::is_contained(axes.take_front(index), axis))
      return op->emitOpError()
             << "names axis " << axis << " twice; expected distinct axes";
  }
  return success();
}

static LogicalResult verifyIncreasingAxes(Operation *op, ArrayRef<int64_t> axes,
                                          Value field) {
  if (!llvm::is_sorted(axes))
    return op->emitOpError()
           << "has axes " << format(axes) << "; expected them to increase";
  return verifyDistinctAxes(op, axes, field);
}

static LogicalResult verifyOnePerAxis(Operation *op, ArrayRef<int64_t> values,
                                      StringRef name) {
  size_t rank = getShape(op->getOperand(0)).size();
  if (values.size() != rank)
    return op->emitOpError() << "has " << values.size() << " " << name
                             << "; expected " << rank << ", one for each axis";
  return success();
}

static LogicalResult verifyResultShape(Operation *op,
                                       ArrayRef<int64_t> expected) {
  ArrayRef<int64_t> shape = getShape(op->getResult(0));
  if (shape != expected)
    return op->emitOpError() << "result has shape " << format(shape)
                             << "; expected " << format(expected);
  return success();
}

LogicalResult ConstantOp::verify() {
  if (!isComplex(getResult()) && !getIm().isZero()) // C1
    return emitOpError() << "of type " << getType()
                         << " has an imaginary part; expected a complex type";
  double value = getRe().convertToDouble();
  if (isDiscrete(getResult()) && !isMask(getResult()) && // C2
      !(value == std::floor(value) &&
        std::abs(value) <
            std::ldexp(1, static_cast<int>(getType().getElementTypeBitWidth()) -
                              1)))
    return emitOpError() << "of type " << getType() << " has the value "
                         << value << "; expected a whole number that fits";
  return success();
}

LogicalResult FtOp::verify() {
  return verifyIncreasingAxes(*this, getAxes(), getInput()); // C1
}

LogicalResult IftOp::verify() {
  return verifyIncreasingAxes(*this, getAxes(), getInput()); // C1
}

LogicalResult DifferentialOp::verify() {
  if (!isa<BlockArgument>(getInput())) // C1
    return emitOpError("applies to a computed field; expected a variable");
  return success();
}

static LogicalResult verifyDerivative(Operation *op, ValueRange outputs,
                                      ValueRange inputs) {
  if (outputs.empty() || inputs.empty()) // C1
    return op->emitOpError("needs at least one output and one input");
  DenseSet<Value> named;
  for (Value input : inputs) {
    if (!isa<BlockArgument>(input) && !input.getDefiningOp<WatchOp>()) // C2
      return op->emitOpError(
          "is taken in a computed field; expected an argument or a cel.watch");
    if (!named.insert(input).second) // C2
      return op->emitOpError("names an input twice; expected distinct inputs");
  }
  return success();
}

LogicalResult JvpOp::verify() {
  return verifyDerivative(*this, getOutputs(), getInputs());
}

LogicalResult VjpOp::verify() {
  return verifyDerivative(*this, getOutputs(), getInputs());
}

LogicalResult ConvertOp::verify() {
  if (isComplex(getInput()) && !isComplex(getResult())) // C1
    return emitOpError() << "would drop the imaginary part of "
                         << getInput().getType()
                         << "; expected a complex result, or use cel.real";
  return success();
}

LogicalResult BroadcastOp::verify() {
  if (failed(verifyOnePerAxis(*this, getAxes(), "axes")) ||
      failed(verifyIncreasingAxes(*this, getAxes(), getResult()))) // C1
    return failure();
  for (auto [extent, axis] : llvm::zip(getShape(getInput()), getAxes()))
    if (int64_t target = getShape(getResult())[axis];
        extent != 1 && extent != target) // C2
      return emitOpError() << "cannot stretch extent " << extent << " to "
                           << target << " on result axis " << axis
                           << "; expected 1 or " << target;
  return success();
}

static Indices getOtherExtents(Value field, ArrayRef<int64_t> axes) {
  ArrayRef<int64_t> shape = getShape(field);
  return gather(shape, getOtherAxes(axes, shape.size()));
}

static LogicalResult verifyReduction(Operation *op, ArrayRef<int64_t> axes) {
  if (failed(verifyIncreasingAxes(op, axes, op->getOperand(0)))) // C1
    return failure();
  return verifyResultShape(op, getOtherExtents(op->getOperand(0), axes)); // C2
}

LogicalResult ReduceOp::verify() { return verifyReduction(*this, getAxes()); }

LogicalResult ReduceMaxOp::verify() {
  return verifyReduction(*this, getAxes());
}

LogicalResult TransposeOp::verify() {
  if (failed(verifyOnePerAxis(*this, getAxes(), "axes")) ||
      failed(verifyDistinctAxes(*this, getAxes(), getInput()))) // C1
    return failure();
  return verifyResultShape(*this,
                           gather(getShape(getInput()), getAxes())); // C2
}

LogicalResult ReshapeOp::verify() {
  int64_t from = getFieldType(getInput()).getNumElements();
  int64_t to = getFieldType(getResult()).getNumElements();
  if (from != to) // C1
    return emitOpError() << "result has " << to << " elements; expected "
                         << from << ", as the input has";
  return success();
}

/// Checks that `part`, placed at `starts` with `strides`, lies in `whole`.
static LogicalResult verifyWindow(Operation *op, Value part, Value whole,
                                  ArrayRef<int64_t> starts,
                                  ArrayRef<int64_t> strides) {
  if (failed(verifyOnePerAxis(op, starts, "starts")) ||
      failed(verifyOnePerAxis(op, strides, "strides")) ||
      failed(verifyOnePerAxis(op, getShape(op->getResult(0)),
                              "result extents"))) // C3
    return failure();
  for (auto [axis, start, stride, count, extent] :
       llvm::enumerate(starts, strides, getShape(part), getShape(whole))) {
    if (stride == 0 || stride < -maxElements || stride > maxElements) // C1
      return op->emitOpError() << "has stride " << stride << " on axis " << axis
                               << "; expected 1 <= |stride| <= 2^48";
    if (start < 0 || start >= extent ||
        count - 1 >
            (stride > 0 ? extent - 1 - start : start) / std::abs(stride)) // C2
      return op->emitOpError()
             << "reaches outside axis " << axis << " with " << count
             << " elements from " << start << " in steps of " << stride
             << "; expected 0 <= index < " << extent;
  }
  return success();
}

LogicalResult SliceOp::verify() {
  return verifyWindow(*this, getResult(), getInput(), getStarts(),
                      getStrides());
}

LogicalResult PadOp::verify() {
  return verifyWindow(*this, getInput(), getResult(), getStarts(),
                      getStrides());
}

LogicalResult RollOp::verify() {
  return verifyOnePerAxis(*this, getShifts(), "shifts"); // C1
}

/// `listed` has an element for each position, and those point into `indexed`.
template <typename Op>
static LogicalResult verifyIndexed(Op op, Value indexed, Value listed) {
  int64_t axis = op.getAxisAttr().getInt();
  auto batch = static_cast<int64_t>(op.getBatch());
  if (failed(verifyDistinctAxes(op, axis, indexed))) // C1
    return failure();
  if (batch < 0 || batch > axis) // C1
    return op.emitOpError()
           << "has a batch of " << batch << " axes; expected 0 to " << axis;
  ArrayRef<int64_t> shape = getShape(indexed),
                    positions = getShape(op.getPositions());
  ArrayRef<int64_t> shared = shape.slice(axis - batch, batch);
  if (std::ssize(positions) <= batch ||
      positions.take_front(batch) != shared) // C2
    return op.emitOpError()
           << "has positions of shape " << format(positions) << "; expected "
           << format(shared) << " and at least one more axis";
  Indices expected(shape.take_front(axis - batch));
  llvm::append_range(expected, positions);
  llvm::append_range(expected, shape.drop_front(axis + 1));
  if (getShape(listed) != ArrayRef(expected)) // C3
    return op.emitOpError()
           << "pairs positions of shape " << format(positions)
           << " with a field of shape " << format(getShape(listed))
           << "; expected " << format(expected);
  return success();
}

LogicalResult TakeOp::verify() {
  return verifyIndexed(*this, getInput(), getResult());
}

LogicalResult ScatterAddOp::verify() {
  return verifyIndexed(*this, getResult(), getInput());
}

LogicalResult ConvolveOp::verify() {
  constexpr int64_t maxDirectTaps = 1024;
  ArrayRef<int64_t> from = getShape(getInput()), to = getShape(getResult());
  ArrayRef<int64_t> kernel = getShape(getKernel());
  size_t rank = kernel.size();
  if (rank == 0 || rank > from.size() || from.size() != to.size() || // C1, C2
      from.drop_back(rank) != to.drop_back(rank))
    return emitOpError()
           << "takes " << format(from) << " to " << format(to)
           << " with a kernel of shape " << format(kernel)
           << "; expected them to differ only on the kernel's axes";
  if (getStarts().size() != rank) // C3
    return emitOpError() << "has " << getStarts().size() << " starts; expected "
                         << rank << ", one for each axis of the kernel";
  for (auto [start, taps, n, count] : llvm::zip(
           getStarts(), kernel, from.take_back(rank), to.take_back(rank))) {
    if (start < 0 || start >= taps) // C3
      return emitOpError() << "has start " << start
                           << "; expected 0 <= start < " << taps;
    if (getPeriodic() ? count != n || taps > n
                      : start + count >= n + taps) // C4
      return emitOpError() << "cannot give " << count << " elements from "
                           << start << " of an axis of " << n << ", with "
                           << taps << " taps";
  }
  if (int64_t taps = ShapedType::getNumElements(kernel);
      getMethod() == ConvolutionMethod::direct && taps > maxDirectTaps) // C5
    return emitOpError() << "has " << taps
                         << " taps; the limit of the direct method is "
                         << maxDirectTaps;
  return success();
}

LogicalResult GatherOp::verify() {
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyDistinctAxes(*this, axis, getInput()))) // C1
    return failure();
  if (getShape(getInput()).size() != getShape(getResult()).size() ||
      getOtherExtents(getInput(), axis) !=
          getOtherExtents(getResult(), axis)) // C2
    return emitOpError() << "takes " << format(getShape(getInput())) << " to "
                         << format(getShape(getResult()))
                         << "; expected them to differ only on axis " << axis;
  for (auto [table, field] :
       {std::pair<Value, Value>(getSources(), getResult()),
        {getTargets(), getInput()}}) {
    int64_t extent = getShape(field)[axis];
    if (getShape(table).size() != 2 || getShape(table)[1] != extent) // C3
      return emitOpError() << "has a table of shape " << format(getShape(table))
                           << "; expected a matrix of " << extent << " columns";
    if (extent > 1 << 24) // C4
      return emitOpError() << "has an axis of " << extent
                           << " positions; the limit is 2^24";
  }
  return success();
}

LogicalResult KeepSignOp::verify() {
  ArrayRef<int64_t> input = getShape(getInput()), field = getShape(getField());
  size_t rank = getShape(getKernel()).size();
  if (rank > field.size() || input.size() != field.size() || // C1, C2
      input.drop_back(rank) != field.drop_back(rank))
    return emitOpError() << "has a result of shape " << format(input)
                         << " for a field of shape " << format(field)
                         << "; expected them to differ only on the kernel's "
                         << rank << " axes";
  return success();
}

LogicalResult ConcatOp::verify() {
  int64_t axis = getAxisAttr().getInt();
  if (failed(verifyDistinctAxes(*this, axis, getResult()))) // C1
    return failure();
  Indices expected(getShape(getResult()));
  expected[axis] = 0;
  for (Value input : getInputs()) {
    if (getShape(input).size() != expected.size() ||
        getOtherExtents(input, axis) !=
            getOtherExtents(getResult(), axis)) // C2
      return emitOpError() << "has an input of shape "
                           << format(getShape(input)) << "; expected "
                           << format(getShape(getResult()))
                           << " on every axis but " << axis;
    expected[axis] =
        std::min(expected[axis] + getShape(input)[axis], maxElements + 1);
  }
  return verifyResultShape(*this, expected); // C3
}

LogicalResult ContractOp::verify() {
  if (failed(verifyDistinctAxes(*this, getLhsAxes(), getLhs())) ||
      failed(verifyDistinctAxes(*this, getRhsAxes(), getRhs()))) // C1
    return failure();
  Indices left = gather(getShape(getLhs()), getLhsAxes());
  Indices right = gather(getShape(getRhs()), getRhsAxes());
  if (left != right) // C2
    return emitOpError() << "pairs extents " << format(left) << " with "
                         << format(right) << "; expected them to be equal";
  Indices shape = getOtherExtents(getLhs(), getLhsAxes());
  shape.append(getOtherExtents(getRhs(), getRhsAxes()));
  if (failed(verifyResultShape(*this, shape))) // C3
    return failure();
  shape.append(left);
  return verifyShape(shape, [&] { return emitOpError("product "); }); // C4
}

LogicalResult StencilZipOp::verify() {
  static constexpr StringLiteral names[] = {"zero", "periodic", "clamp",
                                            "reflect", "interior"};
  size_t axes = getBoundaries().size(), rank = getShape(getInputs()[0]).size();
  if (axes > rank) // C1
    return emitOpError() << "has " << axes
                         << " boundaries; expected at most the rank, " << rank;
  for (auto name : getBoundaries().getAsRange<StringAttr>())
    if (!llvm::is_contained(names, name.getValue())) // C1
      return emitOpError()
             << "has boundary " << name
             << "; expected zero, periodic, clamp, reflect or interior";
  if (getOffsets().size() != getInputs().size()) // C2
    return emitOpError() << "has " << getOffsets().size()
                         << " lists of offsets; expected " << getInputs().size()
                         << ", one for each input";
  for (auto offsets : getOffsets().getAsRange<ArrayAttr>()) {
    if (offsets.size() != axes) // C2
      return emitOpError() << "has offsets " << offsets << "; expected " << axes
                           << " entries, one for each boundary";
    for (auto offset : offsets.getAsRange<IntegerAttr>())
      if (offset.getInt() < -maxElements || offset.getInt() > maxElements)
        return emitOpError() << "has offset " << offset.getInt()
                             << "; expected |offset| <= 2^48";
  }
  return success();
}

static LogicalResult verifyScalars(Operation *op, TypeRange found,
                                   ValueRange fields, StringRef what) {
  SmallVector<Type> expected;
  for (Value field : fields)
    expected.push_back(getFieldType(field).clone(ArrayRef<int64_t>{}));
  if (!llvm::equal(found, expected))
    return op->emitOpError() << "body " << what << " (" << found
                             << "); expected (" << expected << ")";
  return success();
}

LogicalResult StencilZipOp::verifyRegions() {
  Block &body = getBody().front();
  if (failed(verifyScalars(*this, body.getArgumentTypes(), getInputs(),
                           "takes"))) // C3
    return failure();
  if (body.empty() || !isa<YieldOp>(body.back())) // C5
    return emitOpError("body must end in cel.yield");
  for (Operation &op : body.without_terminator())
    if (!(isa<ConstantOp>(op) || op.hasTrait<Pointwise>()) ||
        !getShape(op.getResult(0)).empty()) // C4
      return op.emitOpError("is in a stencil body; expected only scalar "
                            "constants and pointwise ops there");
  return verifyScalars(*this, body.back().getOperandTypes(), getResults(),
                       "yields"); // C5
}
