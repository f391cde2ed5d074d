//===- Footprint.cpp - The taps of a sample, and their weights ------------===//

#include "cel/Codegen/Vector/Footprint.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

static constexpr int64_t maxUnrolledTaps = 32;
/// With more coefficients than this, all taps are evaluated at once, in lanes.
static constexpr int64_t maxScalarCoefficients = 16;

void plan::emitLoop(KernelContext &context, Value begin, Value end, Span range,
                    function_ref<void(Index)> body) {
  auto loop = scf::ForOp::create(context.b, begin, end, context.b.index(1));
  context.b.inScope(loop.getBody(), [&] {
    body(context.indices.wrap(loop.getInductionVar(), range.begin,
                              range.end - 1));
  });
}

void plan::emitBranch(KernelContext &context, Value condition,
                      function_ref<void()> inside,
                      function_ref<void()> outside) {
  auto branch = scf::IfOp::create(context.b, condition, bool(outside));
  context.b.inScope(branch.thenBlock(), inside);
  if (outside)
    context.b.inScope(branch.elseBlock(), outside);
}

Index plan::clampPosition(KernelContext &context, Value positions,
                          int64_t extent) {
  KernelBuilder &b = context.b;
  Value lane = vector::ExtractOp::create(
      b, context.math.orZero(positions, b.getI32Type()), 0);
  // A negative position is a large unsigned one.
  Value clamped = arith::MinUIOp::create(
      b, lane, b.constant(b.getIntegerAttr(lane.getType(), extent - 1)));
  return context.indices.wrap(
      arith::IndexCastOp::create(b, b.getIndexType(), clamped), 0, extent - 1);
}

/// Any position past the grid is as good as -1, so a conversion can saturate.
static Value evaluatePosition(KernelContext &context, Evaluator &evaluator,
                              Value field, const Position &place) {
  KernelBuilder &b = context.b;
  auto conversion = field.getDefiningOp<cel::ToPositionOp>();
  Value found =
      evaluator.evaluate(conversion ? conversion.getInput() : field, place).re;
  if (!found || !conversion)
    return context.math.orZero(found, b.getI32Type());
  KernelBuilder::Key key{KernelBuilder::Clamp, reinterpret_cast<intptr_t>(
                                                   found.getAsOpaquePointer())};
  auto convert = [&]() -> Lanes {
    using enum arith::CmpFPredicate;
    for (auto [test, limit] : {std::pair(OGT, -1.0), {OLT, 0x1.8p30}}) {
      Value bound = b.splat(limit, getElementTypeOrSelf(found));
      found = arith::SelectOp::create(
          b, arith::CmpFOp::create(b, test, found, bound), found, bound);
    }
    return {arith::FPToSIOp::create(b, b.vectorOf(b.getI32Type()), found)};
  };
  return b.remember(key, convert).re;
}

Footprint::Coordinates Footprint::evaluate(KernelContext &context,
                                           Evaluator &evaluator,
                                           const Sampling &sampling,
                                           const Position &position,
                                           Type real) {
  Position place(llvm::map_range(sampling.getCoordinateAxes(),
                                 [&](int64_t axis) { return position[axis]; }));
  uint64_t varying = 0;
  for (auto [axis, index] : llvm::enumerate(place))
    varying |= uint64_t{context.indices.isVarying(index)} << axis;
  Arithmetic &math = context.math;
  Coordinates all;
  for (auto [whole, part] : llvm::zip(sampling.positions, sampling.fractions))
    all.push_back(
        {evaluatePosition(context, evaluator, whole, place),
         math.orZero(math.convert(evaluator.evaluate(part, place).re, real),
                     real),
         (varying &
          ~(cel::getUniformAxes(whole) & cel::getUniformAxes(part))) != 0});
  return all;
}

Footprint::Coordinates Footprint::getLane(KernelContext &context,
                                          Coordinates all, const Index &lane) {
  OpFoldResult number = context.indices.toScalar(lane);
  for (Coordinate &own : all) {
    for (Value *lanes : {&own.position, &own.fraction})
      *lanes = context.b.broadcast(
          vector::ExtractOp::create(context.b, *lanes, number));
    own.varies = false;
  }
  return all;
}

Footprint::Footprint(KernelContext &context, const Sampling &sampling,
                     const Coordinates &coordinates)
    : context(context), sampling(sampling) {
  KernelBuilder &b = context.b;
  for (int64_t axis : llvm::seq(sampling.getRank())) {
    const Coordinate &own = coordinates[axis];
    // Unless the grid wraps, one more position stands for all that miss it.
    int64_t last = sampling.countPositions(axis) - sampling.periodic;
    Index position;
    if (own.varies) {
      // An op and its derivatives then share their loads.
      KernelBuilder::Key key{
          KernelBuilder::Clamp,
          reinterpret_cast<intptr_t>(own.position.getAsOpaquePointer()), last};
      Lanes clamped = b.remember(key, [&]() -> Lanes {
        return {arith::MinUIOp::create(
            b, own.position,
            b.splat(static_cast<double>(last), b.getI32Type()))};
      });
      position = context.indices.wrap(clamped.re, 0, last);
    } else {
      position = clampPosition(context, own.position, last + 1);
    }
    axes.push_back({sampling.getKernel(axis), own.fraction,
                    position - (sampling.getTaps(axis) - 1)});
    computeWeights(axes.back(), own.varies);
  }
}

/// By Horner's rule. Taps past the last have the weight 0.
Value Footprint::evaluateKernel(const Axis &axis, const Index &tap) {
  KernelBuilder &b = context.b;
  const cel::Polynomials &kernel = axis.kernel;
  Type real = getElementTypeOrSelf(axis.fraction);
  auto padded = static_cast<int64_t>(llvm::alignTo(kernel.taps, b.width));
  Storage table{nullptr, Layout::ofArray({kernel.terms, padded}, real)};
  if (!tap.terms.empty()) {
    SmallVector<double> values(kernel.terms * padded);
    for (int64_t power : llvm::seq(kernel.terms))
      for (int64_t j : llvm::seq(kernel.taps))
        values[power * padded + j] = kernel.get(j, power);
    table.memref = b.table(real, values);
  }
  Value sum;
  for (int64_t power : llvm::reverse(llvm::seq(kernel.terms))) {
    sum = context.math.mul(sum, axis.fraction);
    if (table.memref)
      sum = context.math.add(sum, context.memory.load(table, {power, tap}).re);
    else if (double coefficient = kernel.get(tap.offset, power))
      sum = context.math.add(sum, b.splat(coefficient, real));
  }
  return sum;
}

/// What the caller does not use is dead code.
void Footprint::computeWeights(Axis &axis, bool varies) {
  KernelBuilder &b = context.b;
  const cel::Polynomials &kernel = axis.kernel;
  bool inLanes = !varies && b.width > 1;
  for (int64_t tap = 0; inLanes && tap < kernel.taps; tap += b.width)
    axis.row.push_back(evaluateKernel(axis, Index::lane() + tap));
  if (inLanes && kernel.taps * kernel.terms > maxScalarCoefficients) {
    Layout layout = Layout::ofArray({std::ssize(axis.row) * b.width},
                                    getElementTypeOrSelf(axis.fraction));
    ImplicitLocOpBuilder entry = b.atEntry();
    axis.kept = {memref::AllocaOp::create(entry, layout.getFlatType()), layout};
    for (auto [number, lanes] : llvm::enumerate(axis.row))
      context.memory.store(
          *axis.kept, {Index::lane() + static_cast<int64_t>(number) * b.width},
          {lanes});
  }
  for (int64_t tap : llvm::seq(kernel.taps))
    axis.weights.push_back(axis.kept ? context.memory.load(*axis.kept, {tap}).re
                                     : evaluateKernel(axis, tap));
}

Value Footprint::weigh(int64_t axis, const Index &tap) {
  const Axis &own = axes[axis];
  if (tap.terms.empty())
    return own.weights[tap.offset];
  return own.kept ? context.memory.load(*own.kept, {tap}).re
                  : evaluateKernel(own, tap);
}

Footprint::Tap Footprint::locate(int64_t axis, const Index &tap) {
  IndexBuilder &indices = context.indices;
  Index index = axes[axis].first + tap;
  int64_t extent = sampling.getGrid()[axis];
  if (sampling.periodic)
    return {indices.mod(index, extent), nullptr};
  return {indices.clamp(index, extent), indices.testWithin(index, extent)};
}

Value Footprint::testRow(int64_t vector) {
  return context.indices.testWithin(Index::lane() + vector * context.b.width,
                                    axes.back().kernel.taps);
}

void Footprint::branchOnRow(bool inLanes, function_ref<void()> inside,
                            function_ref<void()> outside) {
  IndexBuilder &indices = context.indices;
  KernelBuilder &b = context.b;
  SmallVector<Axis, 4> within = axes;
  Value isInside;
  // A slab finds the rows of the first axis itself.
  int64_t rank = sampling.getRank(), first = sampling.starts && rank > 1;
  for (int64_t axis : llvm::seq(first, rank)) {
    int64_t length = inLanes && axis + 1 == rank
                         ? std::ssize(getRow()) * b.width
                         : sampling.getTaps(axis);
    int64_t starts = sampling.getGrid()[axis] - length + 1;
    if (starts < 1 && axis + 1 == rank)
      return outside();
    if (starts < 1)
      continue;
    isInside = context.math.both(
        isInside, arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                        indices.toScalar(axes[axis].first),
                                        b.index(starts)));
    within[axis].first = indices.clamp(axes[axis].first, starts);
  }
  emitBranch(
      context, isInside,
      [&] {
        llvm::SaveAndRestore restore(axes, within);
        inside();
      },
      outside);
}

bool Footprint::isUnrolled(int64_t axis) const {
  return countTaps(sampling, axis) <= maxUnrolledTaps;
}

void Footprint::forEachTap(int64_t axis, function_ref<void(Index)> body) {
  if (isUnrolled(axis))
    llvm::for_each(llvm::seq(sampling.getTaps(axis)), body);
  else
    emitLoop(context, sampling.getTaps(axis), body);
}

void Footprint::forEachTapInside(
    int64_t axis, function_ref<void(const Index &, Value)> body) {
  forEachTap(axis, [&](const Index &number) {
    Tap tap = locate(axis, number);
    auto run = [&] { body(tap.index, weigh(axis, number)); };
    if (tap.inside)
      emitBranch(context, vector::ExtractOp::create(context.b, tap.inside, 0),
                 run, {});
    else
      run();
  });
}
