//===- Privatize.cpp - Private copies of a scatter's sums -----------------===//

#include "Privatize.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Analysis/Sampling.h"

using namespace mlir;
using namespace mlir::plan;

static constexpr int64_t maxCopiesBytes = int64_t{1} << 29;
/// A thread goes through so many elements in the time that a sort would take.
static constexpr int64_t maxSerialSteps = 4096;

namespace {
/// What scatters and spreads share. A line is the cells that one set of samples
/// can reach.
struct Scattering {
  explicit Scattering(Operation *op);

  int64_t countCoreParts() const;
  int64_t countThreadParts() const;

  Operation *op;
  Value result;
  /// The first axis of samples in the input, and in the coordinates.
  int64_t axis, batch;
  ArrayRef<int64_t> samples;
  int64_t lines, cells, terms;
};
} // namespace

Scattering::Scattering(Operation *op) : op(op), result(op->getResult(0)) {
  std::optional<Sampling> spread = Sampling::match(op);
  auto scatter = dyn_cast<cel::ScatterAddOp>(op);
  axis =
      spread ? spread->getLeading() : static_cast<int64_t>(scatter.getAxis());
  batch =
      static_cast<int64_t>(spread ? spread->batch.size() : scatter.getBatch());
  samples = getShape(op->getOperand(1)).drop_front(batch);
  cells = spread ? llvm::product_of(spread->getGrid()) : getShape(result)[axis];
  lines = getSize(result) / cells;
  terms = llvm::product_of(samples) * (spread ? countTaps(*spread) : 1);
}

int64_t Scattering::countCoreParts() const {
  int64_t parts = std::min(
      {maxScatterParts / llvm::product_of(getShape(result).take_front(axis)),
       samples.front(), terms / (minTermsPerBin * cells),
       lines * terms / static_cast<int64_t>(Thresholds::of(op).minChunkWork)});
  // Then each chunk of a loop can have a partial sum, and the loop be shared.
  bool isDense = axis == 0 && samples.front() >= maxScatterParts &&
                 terms >= maxScatterParts * minTermsPerBin * cells;
  return isDense ? 1 : static_cast<int64_t>(llvm::bit_floor<uint64_t>(parts));
}

/// A thread also clears its copy, so more parts than this would gain little.
int64_t Scattering::countThreadParts() const {
  int64_t bytes =
      getSize(result) * getParts(result) *
      (isa<cel::ScatterAddOp>(op) || getScalarType(result).isF64() ? 8 : 4);
  return std::max<int64_t>(
      std::min({wantedThreads / lines, terms / cells, llvm::product_of(samples),
                maxCopiesBytes / bytes}),
      1);
}

bool plan::lacksThreads(Operation *op) {
  Scattering own(op);
  int64_t parts = own.countThreadParts();
  return 4 * parts * own.lines < wantedThreads &&
         own.cells + own.terms / parts >
             maxSerialSteps / target::getMachine(op).getScale();
}

void plan::privatize(Operation *op) {
  bool forDevice = target::isForDevice(op);
  auto spread = dyn_cast<cel::SpreadOp>(op);
  if (spread ? !forDevice || spread.getStarts() : !isa<cel::ScatterAddOp>(op))
    return;
  if (spread && lacksThreads(op) && Ownership::of(*Sampling::match(op)))
    return;
  Scattering own(op);
  int64_t parts = forDevice ? own.countThreadParts() : own.countCoreParts();
  if (parts < 2 || std::max(getShape(op->getOperand(0)).size(),
                            getShape(own.result).size()) >= cel::maxRank)
    return;
  // Samples are cut along their first axis, or as many as that takes.
  int64_t rows = 1, axes = 0;
  while (axes == 0 || 2 * rows < parts)
    rows *= own.samples[axes++];
  int64_t each = llvm::divideCeilSigned(rows, parts);
  if (forDevice)
    parts = llvm::divideCeilSigned(rows, each);
  else if (own.axis + 1 == std::ssize(getShape(op->getOperand(0))))
    each = llvm::alignTo(each, getWidth(op));

  // The padding adds 0 at position 0.
  OpBuilder builder(op);
  for (OpOperand &operand : op->getOpOperands()) {
    int64_t along = operand.getOperandNumber() == 0 ? own.axis : own.batch;
    cel::Indices extents(getShape(operand.get()));
    extents.erase(extents.begin() + along + 1, extents.begin() + along + axes);
    extents[along] = rows;
    cel::Term flat =
        cel::Term(builder, op->getLoc(), operand.get()).reshape(extents);
    extents[along] = parts * each;
    cel::Term padded = flat.pad(extents, cel::Indices(extents.size(), 0));
    extents[along] = each;
    extents.insert(extents.begin() + along, parts);
    operand.set(padded.reshape(extents));
  }
  if (spread) {
    cel::Indices batch(spread.getBatch());
    batch.push_back(own.axis);
    spread.setBatch(batch);
  } else {
    cast<cel::ScatterAddOp>(op).setAxis(own.axis + 1);
    cast<cel::ScatterAddOp>(op).setBatch(own.batch + 1);
  }
  cel::Indices apart(getShape(own.result));
  apart.insert(apart.begin() + own.axis, parts);
  own.result.setType(cel::getFieldType(own.result).clone(apart));
  builder.setInsertionPointAfter(op);
  Value sum = cel::Term(builder, op->getLoc(), own.result).reduce(own.axis);
  own.result.replaceAllUsesExcept(sum, sum.getDefiningOp());
}
