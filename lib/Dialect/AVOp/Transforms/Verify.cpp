//===- Verify.cpp - Checks a whole program before it can run --------------===//

#include "../Analysis/ByteSet.h"
#include "../Analysis/Footprints.h"
#include "../Analysis/Races.h"
#include "../Analysis/RingReplay.h"
#include "cel/Dialect/AVOp/Analysis/Transfers.h"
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
  bool isInput() const {
    return role == Role::variable || role == Role::parameter;
  }

  BufferOp op;
  FlatSymbolRefAttr name;
  Role role;
  int64_t bytes;
  int64_t offset;
  /// The last operation of each stream to use it.
  SmallVector<Operation *, 1> lastUsers = {};
  bool live = false;
  /// Whether some box reads it, and it starts without contents.
  bool needsWrites = false;
  /// If so, what has been written in this lifetime.
  ByteSet written = {};
  /// The parameters that its contents depend on.
  DenseSet<Attribute> sources = {};
};

struct KernelState {
  Footprint footprint;
  /// An operation whose arguments are known to match.
  RunOp example = nullptr;
};

/// Follows the streams one operation after another, ignoring their cores.
class Checker {
public:
  explicit Checker(ModuleOp module) : symbols(module) {}
  LogicalResult addBuffer(BufferOp buffer);
  /// Every stream is surveyed before the first is checked.
  LogicalResult survey(StreamOp stream);
  LogicalResult checkStream(StreamOp stream);

private:
  BufferState &getState(BoxAttr box) {
    return buffers.find(box.getBuffer())->second;
  }
  LogicalResult checkSignature(RunOp run);
  LogicalResult checkOp(Operation *op, bool prepares);
  LogicalResult checkWritten(Operation *op, BufferState &buffer, Mode mode,
                             Comb comb);
  LogicalResult checkPreparation(Operation *op, BoxAttr box,
                                 BufferState &buffer);
  LogicalResult beginLifetime(BufferState &buffer, Operation *user);
  void endLifetime(BufferState &buffer);

  SymbolTable symbols;
  DenseMap<Attribute, BufferState> buffers;
  DenseMap<Attribute, std::unique_ptr<KernelState>> kernels;
  llvm::StringSet<> labels;
  /// The parameters of the current prepare stream.
  DenseSet<Attribute> prepared;
  /// The live buffers by arena and offset, each with where it ends.
  std::map<std::pair<Role, int64_t>, std::pair<int64_t, Attribute>> occupied;
};

struct VerifyPass : avop::impl::VerifyPassBase<VerifyPass> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    SmallVector<ModuleOp> ranks(module.getOps<ModuleOp>());
    bool isJob = !ranks.empty() && module.getOps<StreamOp>().empty();
    if (isJob ? !llvm::all_of(ranks,
                              [](ModuleOp rank) {
                                return succeeded(verifyProgram(rank));
                              }) ||
                    failed(matchTransfers(ranks))
              : failed(verifyProgram(module)))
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
  buffer.written.clear();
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
LogicalResult Checker::checkPreparation(Operation *op, BoxAttr box,
                                        BufferState &buffer) {
  if (buffer.role == Role::variable || buffer.role == Role::result)
    return emitError(op->getLoc())
           << "a prepare stream cannot use the " << stringifyRole(buffer.role)
           << " " << buffer.name;
  if (!llvm::set_is_subset(buffer.sources, prepared))
    return emitError(op->getLoc())
           << buffer.name << " changes with a parameter that this stream does "
           << "not list in `prepares`";
  if (box.getMode() == Mode::write && buffer.role == Role::prepared)
    buffer.sources.insert_range(prepared);
  return success();
}

LogicalResult Checker::checkWritten(Operation *op, BufferState &buffer,
                                    Mode mode, Comb comb) {
  FailureOr<Interval> missing = Interval{};
  if (mode == Mode::read)
    missing = buffer.written.findMissing(comb);
  else if (failed(buffer.written.insert(comb)))
    missing = failure();
  if (failed(missing))
    return emitError(op->getLoc())
           << "the boxes of " << buffer.name << " have too many rows of "
           << "unrelated strides to tell what has been written";
  if (!missing->isEmpty())
    return emitError(op->getLoc())
           << "nothing has written the bytes [" << missing->begin << ", "
           << missing->end << ") of " << buffer.name << " that are read here";
  return success();
}

LogicalResult Checker::checkOp(Operation *op, bool prepares) {
  SmallVector<Shape, 8> shapes;
  SmallVector<std::pair<BufferState *, Mode>, 8> uses;
  for (BoxAttr box : getBoxes(op)) {
    BufferState &buffer = getState(box);
    uses.emplace_back(&buffer, box.getMode());
    if (int64_t end = shapes.emplace_back(box).hull.end; end > buffer.bytes)
      return emitError(op->getLoc())
             << "a box ends at byte " << end << " of " << buffer.name
             << ", which has " << buffer.bytes;
    if ((prepares && failed(checkPreparation(op, box, buffer))) ||
        failed(beginLifetime(buffer, op)))
      return failure();
    if (box.getMode() == Mode::write && buffer.isInput())
      return emitError(op->getLoc())
             << "cannot write to the " << stringifyRole(buffer.role) << " "
             << buffer.name;
    if (buffer.role == Role::local && !isa<RunOp>(op))
      return op->emitOpError() << "outlasts the local buffer " << buffer.name;
  }

  // An operation may read what it writes itself.
  for (Mode mode : {Mode::write, Mode::read})
    for (size_t i = 0; i < uses.size(); ++i)
      if (uses[i].second == mode && uses[i].first->needsWrites &&
          failed(checkWritten(op, *uses[i].first, mode, shapes[i].getComb())))
        return failure();

  for (BufferState *buffer : llvm::make_first_range(uses))
    if (buffer->role == Role::local ||
        (buffer->role == Role::temporary &&
         llvm::is_contained(buffer->lastUsers, op)))
      endLifetime(*buffer);
  auto run = dyn_cast<RunOp>(op);
  if (!run)
    return success();
  return success(
      succeeded(
          kernels.at(run.getKernelAttr())->footprint.prove(run, shapes)) &&
      succeeded(proveNoRace(run, symbols)));
}

static bool haveSameBuffers(RunOp a, RunOp b) {
  return a.getIndices().size() == b.getIndices().size() &&
         llvm::equal(a.getBoxRange(), b.getBoxRange(),
                     [](BoxAttr x, BoxAttr y) {
                       return x.getBuffer() == y.getBuffer();
                     });
}

LogicalResult Checker::survey(StreamOp stream) {
  if (!stream.getCores())
    return stream.emitOpError("has no cores; run --avop-schedule first");
  for (BufferState &buffer : llvm::make_second_range(buffers))
    if (buffer.lastUsers.empty() || buffer.lastUsers.back())
      buffer.lastUsers.push_back(nullptr);
  for (RunOp run : stream.getOps<RunOp>()) {
    std::unique_ptr<KernelState> &kernel = kernels[run.getKernelAttr()];
    if (!kernel || !haveSameBuffers(run, kernel->example)) {
      if (failed(checkSignature(run)))
        return failure();
      if (!kernel)
        kernel = std::make_unique<KernelState>(
            Footprint(symbols.lookup<func::FuncOp>(run.getKernel()), symbols));
      kernel->example = run;
    }
    kernel->footprint.expect(run);
  }
  for (Operation &op : stream.getOps()) {
    for (BoxAttr box : getBoxes(&op)) {
      BufferState &buffer = getState(box);
      buffer.lastUsers.back() = &op;
      if (buffer.isInput())
        continue;
      buffer.needsWrites |= box.getMode() == Mode::read;
      buffer.written.expect(Shape(box));
    }
  }
  return success();
}

LogicalResult Checker::checkStream(StreamOp stream) {
  prepared.clear();
  ArrayAttr parameters = stream.getPreparesAttr();
  if (parameters)
    prepared.insert_range(parameters);
  for (Operation &op : stream.getOps())
    if (!isa<NopOp>(op) && failed(checkOp(&op, parameters != nullptr)))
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

  if (failed(checkTransfers(module)))
    return failure();
  Checker checker(module);
  for (BufferOp buffer : module.getOps<BufferOp>())
    if (failed(checker.addBuffer(buffer)))
      return failure();
  for (StreamOp stream : module.getOps<StreamOp>())
    if (failed(checker.survey(stream)))
      return failure();
  for (StreamOp stream : llvm::concat<StreamOp>(preparations, evaluations))
    if (failed(checker.checkStream(stream)))
      return failure();
  return replayRings(module);
}
