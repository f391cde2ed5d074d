//===- Copies.cpp - Transposing copies between stages ---------------------===//

#include "Lanes.h"

#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

using namespace mlir;
using namespace mlir::plan;

/// A register tile's operand is repacked if each element is read this often.
static constexpr int64_t minPanelReuse = 48;

namespace {
/// A buffer, and the axis that its vectors run along.
struct Source {
  Value buffer;
  int64_t lanes;
};

class Copier {
public:
  explicit Copier(func::FuncOp function)
      : function(function), width(getWidth(function)),
        constants(findConstantBuffers(function)) {}

  void reconcile(Value buffer, ArrayRef<Access> accesses);

private:
  bool fillsTiles(Value buffer, int64_t from, int64_t to) const;
  int64_t findIntermediateLanes(Value argument, int64_t lanes) const;
  bool isWorthTransposing(Source source, int64_t other) const;
  bool runsOnce(StageOp stage) const;
  bool needsRepacking(const Access &read, Value buffer) const;
  Source createBuffer(Value like, int64_t lanes);
  void copy(OpBuilder &builder, Source from, Source to);
  Source placeWrite(const Access &write);

  func::FuncOp function;
  int64_t width;
  DenseMap<Value, Parameters> constants;
};
} // namespace

/// Copies go around the loops that a stage is in already.
static Operation *getOutermost(Operation *op) {
  while (isa<LoopOp, StageOp>(op->getParentOp()))
    op = op->getParentOp();
  return op;
}

static void makeTranspose(StageOp copy, int64_t across) {
  int64_t lanes = axisOrNone(copy.getLanes());
  copy.setKind(StageKind::transpose);
  copy.setAcross(across);
  // The later axis is the contiguous one in the user's array, if there is one.
  copy.setOrder(makeOrder(copy.getShape().size(),
                          {std::min(lanes, across), std::max(lanes, across)}));
}

bool Copier::fillsTiles(Value buffer, int64_t from, int64_t to) const {
  return fillsLanes(std::min(getShape(buffer)[from], getShape(buffer)[to]),
                    width);
}

/// The lanes through which an argument's short last axis must go to `lanes`.
int64_t Copier::findIntermediateLanes(Value argument, int64_t lanes) const {
  int64_t pixels = getPixelAxis(argument, width);
  return pixels != noAxis && pixels != lanes &&
                 !fillsTiles(argument, getContiguousAxis(getShape(argument)),
                             lanes) &&
                 fillsTiles(argument, pixels, lanes)
             ? pixels
             : noAxis;
}

/// From the lanes that `source` has, or to them.
bool Copier::isWorthTransposing(Source source, int64_t other) const {
  return source.lanes != noAxis && other != noAxis && source.lanes != other &&
         (fillsTiles(source.buffer, source.lanes, other) ||
          getPixelAxis(source.buffer, width) == other ||
          findIntermediateLanes(source.buffer, other) != noAxis);
}

bool Copier::runsOnce(StageOp stage) const {
  return stage->getParentOfType<PrepareOp>() ||
         llvm::any_of(*stage.getBody(), [&](Operation &op) {
           return isa<WriteOp, AccumulateOp>(op) &&
                  constants.contains(op.getOperand(1));
         });
}

/// Whether its rows all fall in the same sets of the first-level cache.
static bool hasAliasedRows(Value buffer) {
  constexpr int64_t aliasingBytes = 4096;
  int64_t rows = getSize(buffer) / getShape(buffer).back();
  return rows > 1 && getBytes(buffer) / rows % aliasingBytes == 0;
}

/// A grid needs gaps between such rows. A sweep reads a parameter best in
/// strips with split parts, and a register tile reads the same panel again for
/// each block of rows.
bool Copier::needsRepacking(const Access &read, Value buffer) const {
  StageOp stage = read.getStage();
  if (stage.getKind() == StageKind::sweep ||
      (isGrid(read) && hasAliasedRows(buffer)))
    return hasRole(buffer, cel::parameterAttrName) && !runsOnce(stage);
  return isa<BlockArgument>(buffer) && hasRegisterTile(stage) &&
         getSize(buffer) * minPanelReuse <= llvm::product_of(stage.getShape());
}

Source Copier::createBuffer(Value like, int64_t lanes) {
  auto builder = OpBuilder::atBlockBegin(&function.front());
  AllocOp alloc = createAlloc(builder, like.getLoc(), like.getType());
  alloc.setLanes(lanes);
  return {alloc, lanes};
}

void Copier::copy(OpBuilder &builder, Source from, Source to) {
  bool toResult = isa<BlockArgument>(to.buffer);
  auto [given, made] = toResult ? std::pair(to, from) : std::pair(from, to);
  bool transposes = isWorthTransposing(given, made.lanes);
  if (int64_t lanes =
          transposes ? findIntermediateLanes(given.buffer, made.lanes) : noAxis;
      lanes != noAxis) {
    Source middle = createBuffer(from.buffer, lanes);
    copy(builder, from, middle);
    return copy(builder, middle, to);
  }
  StageOp stage = createCopy(builder, from.buffer, to.buffer);
  setLanes(stage, transposes || toResult ? from.lanes : to.lanes, noAxis);
  if (transposes)
    makeTranspose(stage, to.lanes);
}

/// Returns where the field is once it has been written.
Source Copier::placeWrite(const Access &write) {
  Source own{write.buffer, getContiguousAxis(getShape(write.buffer))};
  int64_t lanes = getLaneAxis(write);
  if (auto alloc = own.buffer.getDefiningOp<AllocOp>()) {
    if (!alloc.getLanes() && !alloc.getSpace() && lanes != noAxis)
      alloc.setLanes(lanes);
    return {alloc, alloc.getLanes() ? axisOrNone(alloc.getLanes()) : own.lanes};
  }
  if (!isWorthTransposing(own, lanes))
    return own;
  StageOp stage = write.getStage();
  if (isCopy(stage) && !stage.getAcross() &&
      fitsTiles(stage, own.lanes, width) &&
      findIntermediateLanes(own.buffer, lanes) == noAxis) {
    makeTranspose(stage, own.lanes);
    return own;
  }
  Source staged = createBuffer(own.buffer, lanes);
  write.op->setOperand(1, staged.buffer);
  OpBuilder builder(stage.getContext());
  builder.setInsertionPointAfter(getOutermost(stage));
  copy(builder, staged, own);
  return staged;
}

void Copier::reconcile(Value buffer, ArrayRef<Access> accesses) {
  const Access *write =
      llvm::find_if_not(accesses, std::mem_fn(&Access::isRead));
  Source source = write == accesses.end()
                      ? Source{buffer, getContiguousAxis(getShape(buffer))}
                      : placeWrite(*write);
  DenseMap<int64_t, Value> copies;
  DenseSet<Operation *> redirected;
  for (const Access &read : accesses) {
    if (!read.isRead() || !redirected.insert(read.op).second)
      continue;
    read.op->setOperand(0, source.buffer);
    int64_t wanted = getLaneAxis(read);
    Operation *reader = getOutermost(read.op);
    if (wanted == noAxis ||
        (write != accesses.end() && reader->isAncestor(write->op)) ||
        !(needsRepacking(read, source.buffer) ||
          isWorthTransposing(source, wanted)))
      continue;
    // A copy with one reader fuses with it and is never whole.
    Value own;
    Value &copied =
        runsOnce(read.getStage()) || isRepackedOnEachCall(source.buffer)
            ? own
            : copies[wanted];
    if (!copied) {
      copied = createBuffer(source.buffer, wanted).buffer;
      OpBuilder builder(reader);
      copy(builder, source, {copied, wanted});
    }
    read.op->setOperand(0, copied);
  }
}

void plan::insertCopies(func::FuncOp function, const AccessTable &byBuffer) {
  Copier copier(function);
  for (const auto &[buffer, accesses] : byBuffer)
    copier.reconcile(buffer, accesses);
}
