//===- Verify.cpp - Checks a whole program before it can run --------------===//

#include "RingReplay.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/ADT/SetOperations.h"
#include "llvm/ADT/StringSet.h"

#include <map>

namespace mlir::avop {
#define GEN_PASS_DEF_VERIFYPASS
#include "cel/Dialect/AVOp/Transforms/AVOpPasses.h.inc"
} // namespace mlir::avop

using namespace mlir;
using namespace mlir::avop;

namespace {
struct BufferState {
  BufferOp op;
  FlatSymbolRefAttr name;
  Role role;
  int64_t bytes;
  int64_t offset;
  /// The last operation of the current stream to use it.
  Operation *lastUser = nullptr;
  bool live = false;
  /// The hull of what has been written in this lifetime.
  int64_t writtenBegin = INT64_MAX;
  int64_t writtenEnd = 0;
  /// The parameters that its contents depend on.
  DenseSet<Attribute> sources = {};
};

/// Follows the streams one operation after another, ignoring their cores.
class Checker {
public:
  explicit Checker(ModuleOp module) : symbols(module) {}
  LogicalResult addBuffer(BufferOp buffer);
  LogicalResult checkStream(StreamOp stream);

private:
  BufferState &getState(BoxAttr box) {
    return buffers.find(box.getBuffer())->second;
  }
  LogicalResult checkSignature(RunOp run);
  LogicalResult checkRun(RunOp run, StreamOp stream);
  LogicalResult checkPreparation(RunOp run, BoxAttr box, BufferState &buffer);
  LogicalResult beginLifetime(BufferState &buffer, Operation *user);
  void endLifetime(BufferState &buffer);

  SymbolTable symbols;
  DenseMap<Attribute, BufferState> buffers;
  llvm::StringSet<> labels;
  /// The parameters of the current prepare stream.
  DenseSet<Attribute> prepared;
  /// The live buffers by arena and offset, each with where it ends.
  std::map<std::pair<Role, int64_t>, std::pair<int64_t, Attribute>> occupied;
};

struct VerifyPass : avop::impl::VerifyPassBase<VerifyPass> {
  void runOnOperation() override {
    if (failed(verifyProgram(getOperation())))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace

LogicalResult Checker::beginLifetime(BufferState &buffer, Operation *user) {
  if (std::exchange(buffer.live, true) || buffer.op.isCallerOwned() ||
      buffer.bytes == 0)
    return success();
  int64_t end = buffer.offset + buffer.bytes;
  // Live buffers are disjoint, so only the last to start before `end` can meet.
  auto next = occupied.lower_bound({buffer.role, end});
  if (next != occupied.begin()) {
    auto &[start, rest] = *std::prev(next);
    if (start.first == buffer.role && rest.first > buffer.offset)
      return emitError(user->getLoc())
             << buffer.name << " shares memory with " << rest.second
             << ", which is still in use";
  }
  occupied[{buffer.role, buffer.offset}] = {end, buffer.name};
  return success();
}

void Checker::endLifetime(BufferState &buffer) {
  if (std::exchange(buffer.live, false) && buffer.bytes != 0)
    occupied.erase({buffer.role, buffer.offset});
  buffer.writtenBegin = INT64_MAX;
  buffer.writtenEnd = 0;
}

LogicalResult Checker::addBuffer(BufferOp op) {
  if (!op.isCallerOwned() && !op.getOffset())
    return op.emitOpError("has no offset; run --avop-map-memory first");
  auto name = FlatSymbolRefAttr::get(op);
  BufferState &buffer =
      buffers[name] = {op, name, op.getRole(), int64_t(op.getBytes()),
                       int64_t(op.getOffset().value_or(0))};
  if (buffer.role == Role::parameter) {
    if (!op.getLabel() || !labels.insert(*op.getLabel()).second)
      return op.emitOpError("needs a label of its own, to be bound by");
    buffer.sources.insert(name);
  }
  return buffer.role == Role::prepared ? beginLifetime(buffer, op) : success();
}

LogicalResult Checker::checkSignature(RunOp run) {
  auto refuse = [&] {
    return emitError(run.getLoc()) << "kernel " << run.getKernelAttr() << " ";
  };
  auto kernel = symbols.lookup<func::FuncOp>(run.getKernelAttr().getAttr());
  if (!kernel || kernel.isExternal() || kernel.getNumResults() != 0)
    return refuse() << "must be a func.func with a body and no results";
  ArrayRef<Type> types = kernel.getArgumentTypes();
  size_t numIndices = run.getIndices().size();
  if (types.size() != numIndices + run.getBoxes().size() ||
      !llvm::all_of(types.take_front(numIndices), llvm::IsaPred<IndexType>))
    return refuse() << "has type " << kernel.getFunctionType()
                    << ", but is given " << numIndices << " indices and "
                    << run.getBoxes().size() << " boxes";

  for (auto [type, box] :
       llvm::zip(types.drop_front(numIndices), run.getBoxRange())) {
    auto memref = dyn_cast<MemRefType>(type);
    if (!memref || memref.getRank() != 1 || !memref.hasStaticShape() ||
        !memref.getLayout().isIdentity() || memref.getMemorySpace() ||
        !memref.getElementType().isIntOrFloat() ||
        !llvm::is_contained({8u, 16u, 32u, 64u},
                            memref.getElementTypeBitWidth()))
      return refuse() << "takes " << box.getBuffer() << " as " << type
                      << "; expected a flat static memref of numbers";
    int64_t bytes = getState(box).bytes;
    if (memref.getDimSize(0) > bytes / (memref.getElementTypeBitWidth() / 8))
      return refuse() << "takes " << box.getBuffer() << " as " << type
                      << ", but it has only " << bytes << " bytes";
  }
  return success();
}

/// A prepare stream must run again whenever anything that it reads changes.
LogicalResult Checker::checkPreparation(RunOp run, BoxAttr box,
                                        BufferState &buffer) {
  if (buffer.role == Role::variable || buffer.role == Role::result)
    return emitError(run.getLoc())
           << "a prepare stream cannot use the " << stringifyRole(buffer.role)
           << " " << buffer.name;
  if (box.getMode() == Mode::read &&
      !llvm::set_is_subset(buffer.sources, prepared))
    return emitError(run.getLoc())
           << buffer.name << " changes with a parameter that this stream does "
           << "not list in `prepares`";
  if (box.getMode() == Mode::write && buffer.role == Role::prepared)
    buffer.sources.insert_range(prepared);
  return success();
}

LogicalResult Checker::checkRun(RunOp run, StreamOp stream) {
  for (BoxAttr box : run.getBoxRange()) {
    BufferState &buffer = getState(box);
    int64_t end = box.getOffset() + getSpan(box);
    if (end > buffer.bytes)
      return emitError(run.getLoc())
             << "a box ends at byte " << end << " of " << buffer.name
             << ", which has " << buffer.bytes;
    if ((stream.getPreparesAttr() &&
         failed(checkPreparation(run, box, buffer))) ||
        failed(beginLifetime(buffer, run)))
      return failure();
    if (box.getMode() == Mode::read)
      continue;
    if (buffer.role == Role::variable || buffer.role == Role::parameter)
      return emitError(run.getLoc())
             << "cannot write to the " << stringifyRole(buffer.role) << " "
             << buffer.name;
    buffer.writtenBegin = std::min(buffer.writtenBegin, box.getOffset());
    buffer.writtenEnd = std::max(buffer.writtenEnd, end);
  }

  // A box may cover more than its kernel touches, so a read is only known to be
  // wrong when it misses every write.
  for (BoxAttr box : run.getBoxRange()) {
    BufferState &buffer = getState(box);
    int64_t begin = box.getOffset(), end = begin + getSpan(box);
    if (buffer.role != Role::variable && buffer.role != Role::parameter &&
        begin < end &&
        (end <= buffer.writtenBegin || begin >= buffer.writtenEnd))
      return emitError(run.getLoc())
             << "nothing has written the bytes [" << begin << ", " << end
             << ") of " << buffer.name << " that are read here";
  }

  for (BoxAttr box : run.getBoxRange()) {
    BufferState &buffer = getState(box);
    if (buffer.role == Role::local ||
        (buffer.role == Role::temporary && buffer.lastUser == run))
      endLifetime(buffer);
  }
  return success();
}

LogicalResult Checker::checkStream(StreamOp stream) {
  if (!stream.getCores())
    return stream.emitOpError("has no cores; run --avop-schedule first");
  prepared.clear();
  if (ArrayAttr parameters = stream.getPreparesAttr())
    prepared.insert_range(parameters);
  for (RunOp run : stream.getOps<RunOp>()) {
    if (failed(checkSignature(run)))
      return failure();
    for (BoxAttr box : run.getBoxRange())
      getState(box).lastUser = run;
  }
  for (RunOp run : stream.getOps<RunOp>())
    if (failed(checkRun(run, stream)))
      return failure();
  return success();
}

LogicalResult avop::verifyProgram(ModuleOp module) {
  SmallVector<StreamOp> preparations, evaluations;
  for (StreamOp stream : module.getOps<StreamOp>())
    (stream.getPrepares() ? preparations : evaluations).push_back(stream);
  if (evaluations.size() != 1)
    return emitError(module.getLoc())
           << "expected one avop.stream without `prepares`, but found "
           << evaluations.size();

  Checker checker(module);
  for (BufferOp buffer : module.getOps<BufferOp>())
    if (failed(checker.addBuffer(buffer)))
      return failure();
  for (StreamOp stream : llvm::concat<StreamOp>(preparations, evaluations))
    if (failed(checker.checkStream(stream)))
      return failure();
  return replayRings(module);
}
