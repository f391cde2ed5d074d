//===- Transfers.cpp - Checks of messages ---------------------------------===//

#include "cel/Dialect/AVOp/Analysis/Transfers.h"

#include "Comb.h"

using namespace mlir;
using namespace mlir::avop;
using ::cel::runtime::Transfer;

/// -1 if there is none.
static int64_t getNumber(ModuleOp module, StringRef name) {
  auto number = module->getAttrOfType<IntegerAttr>(name);
  return number ? number.getValue().trySExtValue().value_or(-1) : -1;
}

static LogicalResult checkTransfer(Operation *op, ModuleOp module) {
  int64_t rank = getNumber(module, rankAttrName);
  int64_t ranks = getNumber(module, ranksAttrName);
  if (rank < 0 || rank >= ranks || ranks > ::cel::runtime::maxRanks)
    return op->emitOpError()
           << "needs a module with 0 <= " << rankAttrName << " < "
           << ranksAttrName << " <= " << ::cel::runtime::maxRanks;
  // Ranks bind their parameters apart, so they may not prepare together.
  if (op->getParentOfType<StreamOp>().getPrepares())
    return op->emitOpError("cannot be in a prepare stream");
  if (!op->hasOneUse())
    return op->emitOpError()
           << (op->use_empty() ? "has no wait" : "has several waits")
           << "; expected one";
  if (auto sum = dyn_cast<AllReduceOp>(op)) {
    BoxAttr terms = sum.getTerms(), sums = sum.getSums();
    if (terms.getBuffer() == sums.getBuffer() &&
        intersect(Shape(terms).getComb(), Shape(sums).getComb()))
      return op->emitOpError("has sums that overlap its terms");
    return success();
  }
  int64_t peer = op->getAttrOfType<IntegerAttr>("peer").getInt();
  if (peer < 0 || peer >= ranks)
    return op->emitOpError()
           << "has peer " << peer << "; expected 0 to " << ranks - 1;
  return success();
}

LogicalResult avop::checkTransfers(ModuleOp module) {
  for (StreamOp stream : module.getOps<StreamOp>())
    for (Operation &op : stream.getOps())
      if (startsTransfer(&op) && failed(checkTransfer(&op, module)))
        return failure();
  return success();
}

static Transfer describeStart(Operation *op,
                              const DenseMap<Attribute, int64_t> &rows) {
  Transfer transfer{};
  if (auto sum = dyn_cast<AllReduceOp>(op)) {
    transfer.kind = Transfer::AllReduce;
    transfer.scalarBytes = sum.getScalar().getIntOrFloatBitWidth() / 8;
  } else {
    transfer.kind = isa<SendOp>(op) ? Transfer::Send : Transfer::Signal;
    transfer.peer = op->getAttrOfType<IntegerAttr>("peer").getInt();
    transfer.tag = op->getAttrOfType<IntegerAttr>("tag").getInt();
  }
  SmallVector<BoxAttr, 8> boxes = getBoxes(op);
  auto locate = [&](BoxAttr box) {
    return Transfer::Place{rows.at(box.getBuffer()), box.getOffset()};
  };
  transfer.from = locate(boxes.front());
  transfer.to = locate(boxes.back());
  ArrayRef<int64_t> sizes = boxes.front().getSizes();
  transfer.rows = sizes.size() == 2 ? sizes.front() : 1;
  transfer.rowBytes = sizes.back();
  transfer.stride = boxes.front().getStrides().front();
  return transfer;
}

llvm::MapVector<Operation *, Transfer>
avop::describeTransfers(ModuleOp module) {
  DenseMap<Attribute, int64_t> rows;
  for (BufferOp buffer : module.getOps<BufferOp>())
    rows.try_emplace(FlatSymbolRefAttr::get(buffer), rows.size());
  llvm::MapVector<Operation *, Transfer> transfers;
  for (StreamOp stream : module.getOps<StreamOp>())
    for (Operation &op : stream.getOps()) {
      Transfer transfer{};
      if (auto wait = dyn_cast<WaitOp>(op)) {
        transfer.kind = Transfer::Wait;
        transfer.number =
            transfers.lookup(wait.getTransfer().getDefiningOp()).number;
      } else if (startsTransfer(&op)) {
        transfer = describeStart(&op, rows);
        transfer.number = std::ssize(transfers);
      } else {
        continue;
      }
      transfers[&op] = transfer;
    }
  return transfers;
}

LogicalResult avop::matchTransfers(ArrayRef<ModuleOp> ranks) {
  std::vector<::cel::runtime::Transfers> tables(ranks.size());
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    ModuleOp module = ranks[rank];
    if (getNumber(module, rankAttrName) != static_cast<int64_t>(rank) ||
        getNumber(module, ranksAttrName) != std::ssize(ranks))
      return emitError(module.getLoc())
             << "expected " << rankAttrName << " = " << rank << " and "
             << ranksAttrName << " = " << ranks.size();
    for (const auto &[op, transfer] : describeTransfers(module))
      tables[rank].push_back(transfer);
  }
  auto fault = ::cel::runtime::findFault(tables);
  if (!fault)
    return success();
  Operation *op =
      describeTransfers(ranks[fault->rank]).begin()[fault->position].first;
  return emitError(op->getLoc())
         << "on rank " << fault->rank << ", " << fault->message;
}
