//===- SkewLookups.cpp - Gaps in fields that are looked up ----------------===//

#include "Storage.h"

#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "cel/Dialect/Plan/Transforms/Passes.h"

namespace mlir::plan {
#define GEN_PASS_DEF_SKEWLOOKUPSPASS
#include "cel/Dialect/Plan/Transforms/Passes.h.inc"
} // namespace mlir::plan

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::Indices;
using mlir::cel::Term;

/// Fewer lookups for each element do not repay a copy of the field.
static constexpr int64_t minLookups = 32;
/// A table of f32 numbers each position, and the gaps, exactly.
static constexpr int64_t maxExtent = 1 << 22;

namespace {
/// An axis as runs with a gap after each.
class Skew {
public:
  Skew(Operation *op, int64_t extent)
      : b(op->getLoc(), op), run(Thresholds::of(op).longRow),
        runs(extent / run),
        pitch(run + target::getMachine(op).getLineBytes() / 4) {}

  int64_t getExtent() const { return runs * pitch; }
  Value move(Value positions);
  Value open(Value field) {
    return get(field)
        .reshape({runs, run})
        .pad({runs, pitch}, {0, 0})
        .reshape(getExtent());
  }
  Value close(Value field) {
    return get(field)
        .reshape({runs, pitch})
        .slice({runs, run}, {0, 0})
        .reshape(runs * run);
  }

  ImplicitLocOpBuilder b;

private:
  Term get(Value field) { return {b, b.getLoc(), field}; }

  int64_t run, runs, pitch;
};
} // namespace

/// The table counts from 1, so that a position outside the axis stays outside.
Value Skew::move(Value positions) {
  auto ramp = [&](int64_t axis, int64_t count, int64_t start, int64_t step) {
    auto values = llvm::map_to_vector(llvm::seq(count), [&](int64_t i) {
      return static_cast<float>(start + i * step);
    });
    return get(createTable<float>(b, b.getF32Type(), values))
        .broadcast({runs, run}, axis);
  };
  Value table =
      (ramp(0, runs, 0, pitch) + ramp(1, run, 1, 1)).reshape(runs * run);
  RankedTensorType type = cel::getFieldType(positions);
  Term moved = get(
      cel::TakeOp::create(b, type.clone(b.getF32Type()), table, positions, 0));
  return cel::ToPositionOp::create(b, type, moved + -1.0);
}

namespace {
struct SkewLookups : plan::impl::SkewLookupsPassBase<SkewLookups> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (failed(checkLowerable(function)))
      return signalPassFailure();
    DenseMap<Value, FieldInfo> fields = findDependences(function);
    // A take and its adjoint share their table.
    DenseMap<std::pair<Value, int64_t>, Value> tables;
    for (Operation &op : llvm::make_early_inc_range(function.front())) {
      if (!isa<cel::TakeOp, cel::ScatterAddOp>(op))
        continue;
      Value result = op.getResult(0), positions = op.getOperand(1);
      Value line = isa<cel::TakeOp>(op) ? op.getOperand(0) : result;
      int64_t extent = getSize(line), run = Thresholds::of(&op).longRow;
      if (getShape(line).size() > 1 || extent % (run * run) != 0 ||
          extent > maxExtent || getSize(positions) < minLookups * extent ||
          fields.lookup(positions).variable || !fields.at(result).variable)
        continue;
      Skew skew(&op, extent);
      Value &table = tables[{positions, extent}];
      if (!table)
        table = skew.move(positions);
      op.setOperand(1, table);
      if (line != result) {
        op.setOperand(0, skew.open(line));
        op.getOperand(0).getDefiningOp()->setAttr(storedAttrName,
                                                  skew.b.getUnitAttr());
        continue;
      }
      Value wide = skew.b.clone(op)->getResult(0);
      wide.setType(cel::getFieldType(wide).clone({skew.getExtent()}));
      result.replaceAllUsesWith(skew.close(wide));
    }
    eraseDeadOps(function);
  }
};
} // namespace
