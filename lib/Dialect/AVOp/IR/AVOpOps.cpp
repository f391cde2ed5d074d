//===- AVOpOps.cpp - What makes streams well formed -----------------------===//

#include "cel/Dialect/AVOp/IR/AVOp.h"

#include "mlir/Interfaces/FunctionInterfaces.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;
using namespace mlir::avop;

/// Zero for a type that a caller cannot pass.
static uint64_t getElementBytes(Type type) {
  if (auto complex = dyn_cast<ComplexType>(type))
    return isa<FloatType>(complex.getElementType())
               ? 2 * getElementBytes(complex.getElementType())
               : 0;
  if (type.isSignlessInteger(1))
    return 1;
  if (type.isF32() || type.isSignlessInteger(32))
    return 4;
  return type.isF64() || type.isSignlessInteger(64) ? 8 : 0;
}

static LogicalResult verifyRange(Operation *op, StringRef what, int64_t value,
                                 int64_t low, int64_t high) {
  if (value >= low && value <= high)
    return success();
  return op->emitOpError() << what << " is " << value << "; expected " << low
                           << " to " << high;
}

static LogicalResult verifyAssumptions(BufferOp buffer) {
  if (!buffer.getCount() && !buffer.getPositions())
    return success();
  if (buffer.getRole() != Role::parameter || !buffer.getCount() ||
      !getElementTypeOrSelf(*buffer.getField()).isInteger(1))
    return buffer.emitOpError("may have positions only with a count, and a "
                              "count only if it is a boolean parameter");
  auto positions = buffer.getPositions();
  if (positions && positions->size() != *buffer.getCount())
    return buffer.emitOpError("needs as many positions as its count");
  for (int64_t position : positions.value_or(ArrayRef<int64_t>()))
    if (failed(verifyRange(buffer, "a position", position, 0,
                           buffer.getBytes() - 1)))
      return failure();
  return verifyRange(buffer, "count", *buffer.getCount(), 0, buffer.getBytes());
}

LogicalResult BufferOp::verify() {
  if (failed(verifyRange(*this, "size", getBytes(), 0, maxBytes)) ||
      failed(
          verifyRange(*this, "offset", getOffset().value_or(0), 0, maxBytes)))
    return failure();
  if (getOffset().value_or(0) % 64)
    return emitOpError("offset must be a multiple of 64");
  if (getLabel().value_or("").contains('\0'))
    return emitOpError("label must not hold a NUL");
  if (isCallerOwned() && (!getField() || getOffset() || getSparse()))
    return emitOpError("belongs to the caller, so it needs a field type and "
                       "cannot be placed or sparse");
  if (failed(verifyAssumptions(*this)))
    return failure();
  if (!getField())
    return success();

  auto field = cast<ShapedType>(*getField());
  uint64_t bytes = getElementBytes(field.getElementType());
  if (!bytes)
    return emitOpError() << "has elements of type " << field.getElementType()
                         << "; expected i1, i32, i64, or real or complex f32 "
                            "or f64";
  for (uint64_t extent : field.getShape())
    bytes = llvm::SaturatingMultiply(bytes, extent);
  if (bytes != getBytes())
    return emitOpError() << "has " << getBytes() << " bytes, but " << field
                         << " takes " << bytes;
  return success();
}

static LogicalResult verifyBox(Operation *op, BoxAttr box) {
  auto refuse = [&] { return op->emitOpError() << "has " << box << ", "; };
  if (box.getSizes().size() != box.getStrides().size())
    return refuse() << "which needs one stride for each size";
  if (box.getOffset() < 0 || box.getOffset() > maxBytes)
    return refuse() << "whose offset is negative or over 2^56";
  uint64_t span = 1;
  for (auto [size, stride] : llvm::zip(llvm::reverse(box.getSizes()),
                                       llvm::reverse(box.getStrides()))) {
    if (size < 0 || stride < 0)
      return refuse() << "which has a negative size or stride";
    if (size <= 1)
      continue;
    if (uint64_t(stride) < span)
      return refuse() << "whose stride " << stride << " is less than the "
                      << span << " bytes that the later axes span";
    span = llvm::SaturatingMultiplyAdd<uint64_t>(size - 1, stride, span);
    if (span > uint64_t(maxBytes))
      return refuse() << "which spans over 2^56 bytes";
  }
  return success();
}

LogicalResult RunOp::verify() {
  for (BoxAttr box : getBoxRange())
    if (failed(verifyBox(*this, box)))
      return failure();
  return success();
}

SmallVector<BoxAttr, 8> avop::getBoxes(Operation *op) {
  using Boxes = SmallVector<BoxAttr, 8>;
  return llvm::TypeSwitch<Operation *, Boxes>(op)
      .Case([](RunOp run) { return Boxes(run.getBoxRange()); })
      .Case<SendOp, SignalOp>([](auto end) { return Boxes{end.getBox()}; })
      .Case(
          [](AllReduceOp sum) { return Boxes{sum.getTerms(), sum.getSums()}; })
      .Case([](WaitOp wait) {
        return getBoxes(wait.getTransfer().getDefiningOp());
      })
      .Default(Boxes());
}

static LogicalResult verifyTransferBox(Operation *op, BoxAttr box, Mode mode,
                                       size_t maxAxes) {
  if (failed(verifyBox(op, box)))
    return failure();
  if (box.getMode() != mode || box.getSizes().empty() ||
      box.getSizes().size() > maxAxes || box.getStrides().back() != 1 ||
      llvm::is_contained(box.getSizes(), 0))
    return op->emitOpError()
           << "has " << box << "; expected a " << stringifyMode(mode)
           << " box of " << (maxAxes == 1 ? "one run" : "one or more runs")
           << " of bytes";
  return success();
}

template <typename Op> static LogicalResult verifyEnd(Op op, Mode mode) {
  if (failed(verifyRange(op, "tag", op.getTag(), 0, INT32_MAX)))
    return failure();
  return verifyTransferBox(op, op.getBox(), mode, 2);
}

LogicalResult SendOp::verify() { return verifyEnd(*this, Mode::read); }
LogicalResult SignalOp::verify() { return verifyEnd(*this, Mode::write); }

LogicalResult AllReduceOp::verify() {
  if (failed(verifyTransferBox(*this, getTerms(), Mode::read, 1)) ||
      failed(verifyTransferBox(*this, getSums(), Mode::write, 1)))
    return failure();
  int64_t bytes = getTerms().getSizes()[0];
  if (bytes != getSums().getSizes()[0] ||
      (bytes | getTerms().getOffset() | getSums().getOffset()) %
              getElementBytes(getScalar()) !=
          0)
    return emitOpError("needs two boxes of as many whole, aligned numbers");
  return success();
}

LogicalResult WaitOp::verify() {
  Operation *start = getTransfer().getDefiningOp();
  if (!start || !startsTransfer(start) ||
      start->getBlock() != (*this)->getBlock())
    return emitOpError("needs a transfer of its own stream");
  return success();
}

LogicalResult StreamOp::verifyRegions() {
  std::optional<uint64_t> cores = getCores();
  if (cores.has_value() != getDepth().has_value())
    return emitOpError("needs both `cores` and `depth`, or neither");
  if (cores && (failed(verifyRange(*this, "cores", *cores, 1, maxCores)) ||
                failed(verifyRange(*this, "depth", *getDepth(), 1, maxDepth))))
    return failure();
  if (getBody().getNumArguments())
    return emitOpError("takes no arguments");

  for (Operation &op : getOps()) {
    if (startsTransfer(&op) || isa<WaitOp>(op))
      continue;
    std::optional<uint64_t> core;
    if (auto run = dyn_cast<RunOp>(op))
      core = run.getCore();
    else if (auto nop = dyn_cast<NopOp>(op))
      core = nop.getCore();
    else
      return op.emitOpError("cannot be in a stream; expected avop.run, "
                            "avop.nop or a transfer");
    if (core.has_value() != cores.has_value())
      return op.emitOpError("must have a core exactly when its stream has "
                            "`cores`");
    if (core && failed(verifyRange(&op, "core", *core, 0, *cores - 1)))
      return failure();
  }
  return success();
}

LogicalResult StreamOp::verifySymbolUses(SymbolTableCollection &tables) {
  SymbolTable &symbols = tables.getSymbolTable((*this)->getParentOp());
  if (ArrayAttr parameters = getPreparesAttr())
    for (auto name : parameters.getAsRange<FlatSymbolRefAttr>()) {
      auto buffer = symbols.lookup<BufferOp>(name.getAttr());
      if (!buffer || buffer.getRole() != Role::parameter)
        return emitOpError() << "prepares " << name << ", which is not a "
                             << "parameter";
    }
  for (Operation &op : getOps()) {
    if (auto run = dyn_cast<RunOp>(op);
        run &&
        !symbols.lookup<FunctionOpInterface>(run.getKernelAttr().getAttr()))
      return run.emitOpError()
             << "runs " << run.getKernelAttr() << ", which is not a function";
    for (BoxAttr box : getBoxes(&op))
      if (!symbols.lookup<BufferOp>(box.getBuffer().getAttr()))
        return op.emitOpError()
               << "uses " << box.getBuffer() << ", which is not a buffer";
  }
  return success();
}
