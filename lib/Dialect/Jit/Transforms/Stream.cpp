//===- Stream.cpp - The AVOps of a loop's chunks --------------------------===//
//
// A stream is static, while sizes, strides and offsets may be known only at the
// call. So a buffer here models a memref's index space, with one byte for each
// element, shifted by any offset that all accesses share. Distinct indices have
// distinct addresses, so chunks that are disjoint here are disjoint in memory.
//
//===----------------------------------------------------------------------===//

#include "Stream.h"

#include "Detail.h"

using namespace mlir;
using namespace mlir::jit;

/// Stands for an unbounded index: periodic boxes repeat up to it, and values
/// that are known only at run time are assumed to be smaller.
static constexpr int64_t horizon = int64_t(1) << 40;
/// Bounds the substitutions of loop bounds, minima and maxima in one index.
static constexpr int maxSubstitutions = 12;
/// Leaves room for 64 buffers in an arena. An axis that would make its buffer
/// larger is left out of the model.
static constexpr int64_t maxBufferBytes = avop::maxBytes >> 6;

namespace {
/// `slope * t + constant + shift`, at iteration `lower + t`.
struct Line {
  int64_t slope, constant;
  Form shift;
};

struct Axis {
  /// Accesses are placed at `sign * (index - shift) - origin`.
  Form shift;
  int64_t sign = 0, origin = 0, size = 1, stride = 1;
};

struct Use {
  Access access;
  /// For each axis, the bounds of the index, where it has any.
  SmallVector<std::optional<Line>> low, high;
  Value argument;
};

class StreamBuilder {
public:
  explicit StreamBuilder(const Chunking &chunking)
      : cut(chunking), b(cut.loop->getLoc(), cut.loop->getContext()) {}
  OwningOpRef<ModuleOp> build();

private:
  std::optional<Line> findBound(Form form, bool upper,
                                int effort = maxSubstitutions);
  void chooseAxes(Value memref);
  avop::BoxAttr getBox(const Use &use, int64_t chunk);
  Value rebuild(const Form &form);
  void buildKernel(Operation *op);
  void buildAccess(const Use &use);
  FlatSymbolRefAttr getBuffer(Value memref) {
    return FlatSymbolRefAttr::get(b.getStringAttr(
        "array" + Twine(layouts.find(memref) - layouts.begin())));
  }
  int64_t getBytes(Value memref) {
    ArrayRef<Axis> axes = layouts[memref];
    return axes.empty() ? 1 : axes[0].size * axes[0].stride;
  }

  Chunking cut;
  ImplicitLocOpBuilder b;
  SmallVector<Use, 0> uses;
  llvm::MapVector<Value, SmallVector<Axis, 2>> layouts;
  IRMapping copies;
  Value unknowns;
};
} // namespace

std::optional<Line> StreamBuilder::findBound(Form form, bool upper,
                                             int effort) {
  Value index = cut.loop.getIndex();
  if (!effort)
    return std::nullopt;
  for (auto [atom, factor] : form.terms) {
    if (atom == index || !isInside(atom, cut.chunks))
      continue;
    bool most = upper == (factor > 0);
    auto with = [&](const Form &by) -> std::optional<Line> {
      __int128 size = std::abs(by.constant);
      for (auto [other, multiple] : by.terms)
        size += std::abs(multiple);
      if (size * std::abs(factor) > horizon)
        return std::nullopt;
      return findBound(form.replace(atom, by), upper, effort - 1);
    };
    if (Loop inner = Loop::counting(atom))
      return with(most ? inner.getUpper() - 1 : inner.getLower());
    Operation *op = atom.getDefiningOp();
    if (most ? isa_and_present<arith::MinSIOp>(op)
             : isa_and_present<arith::MaxSIOp>(op)) {
      auto x = with(Form::of(op->getOperand(0)));
      return x && x->slope ? x : with(Form::of(op->getOperand(1)));
    }
    // The same in every chunk, so it is part of the shift.
    if (isFixedIn(atom, cut.chunks))
      continue;
    Interval interval = getInterval(atom);
    if (!interval.isWithin(-horizon, horizon))
      return std::nullopt;
    return with(int64_t(most ? interval.high : interval.low));
  }
  int64_t slope = form[index];
  if (std::abs(slope) * __int128(cut.block) * cut.count > horizon)
    return std::nullopt;
  form = form.replace(index, cut.lower);
  return Line{slope, form.constant, form - form.constant};
}

/// Lays out the buffer of `memref`, with only the axes that can separate
/// chunks.
void StreamBuilder::chooseAxes(Value memref) {
  auto own = llvm::make_filter_range(
      uses, [&](const Use &use) { return use.access.memref == memref; });
  auto &axes = layouts[memref];
  axes.resize(cast<MemRefType>(memref.getType()).getRank());
  __int128 bytes = 1;
  bool isPeriodic = false;
  for (size_t k = 0; k < axes.size(); ++k) {
    Axis &axis = axes[k];
    int64_t pace = 0;
    for (const Use &use : own)
      if (!pace && use.access.writes && use.low[k] && use.high[k] &&
          use.low[k]->slope && !isPeriodic) {
        pace = std::abs(use.low[k]->slope);
        axis = {use.low[k]->shift, use.low[k]->slope / pace};
      }
    isPeriodic |= cut.round && pace;
    // Constant offsets along an axis also separate accesses, as when one row is
    // written and the next is read.
    const Use &any = *own.begin();
    if (!pace &&
        llvm::all_of(own,
                     [&](const Use &use) {
                       return use.low[k] && any.low[k] && !use.low[k]->slope &&
                              use.low[k]->shift == any.low[k]->shift &&
                              (use.access.indices[k] - any.access.indices[k])
                                  .isConstant();
                     }) &&
        any.high[k] && any.high[k]->constant == any.low[k]->constant)
      axis = {any.low[k]->shift, 1};
    int64_t least = INT64_MAX, most = INT64_MIN;
    int64_t last =
        cut.round ? horizon / std::max<int64_t>(pace, 1) : cut.trips - 1;
    for (Use &use : own) {
      if (axis.sign < 0)
        std::swap(use.low[k], use.high[k]);
      for (std::optional<Line> *side : {&use.low[k], &use.high[k]}) {
        if (!axis.sign || !*side || (*side)->shift != axis.shift) {
          side->reset();
          continue;
        }
        Line &line = **side;
        line = {line.slope * axis.sign, line.constant * axis.sign, 0};
        if (cut.round && line.slope && line.slope != pace) {
          side->reset();
          continue;
        }
        for (int64_t t : {int64_t(0), last}) {
          least = std::min(least, line.slope * t + line.constant);
          most = std::max(most, line.slope * t + line.constant);
        }
      }
    }
    if (axis.sign && bytes * (most - least + 1) < maxBufferBytes) {
      axis.origin = least;
      bytes *= axis.size = most - least + 1;
    } else {
      axis = {};
    }
  }
  for (size_t k = axes.size(); k > 1; --k)
    axes[k - 2].stride = axes[k - 1].stride * axes[k - 1].size;
}

avop::BoxAttr StreamBuilder::getBox(const Use &use, int64_t chunk) {
  int64_t first = chunk * cut.block, last = first + cut.block - 1, offset = 0;
  if (!cut.round)
    last = std::min(last, cut.trips - 1);
  SmallVector<int64_t> sizes, strides;
  for (auto [axis, low, high] :
       llvm::zip(layouts[use.access.memref], use.low, use.high)) {
    if (!axis.sign)
      continue;
    int64_t from = 0, to = axis.size - 1;
    if (low)
      from = std::min(low->slope * first, low->slope * last) + low->constant -
             axis.origin;
    if (high)
      to = std::max(high->slope * first, high->slope * last) + high->constant -
           axis.origin;
    if (cut.round && high && high->slope) {
      int64_t period = high->slope * cut.block * cut.count;
      if (low && low->slope && to - from < period) {
        sizes.push_back(horizon / period);
        strides.push_back(period * axis.stride);
      } else {
        to = axis.size - 1;
      }
    }
    offset += from * axis.stride;
    sizes.push_back(std::max<int64_t>(to - from + 1, 0));
    strides.push_back(axis.stride);
  }
  sizes.push_back(1);
  strides.push_back(1);
  return b.getAttr<avop::BoxAttr>(
      use.access.writes ? avop::Mode::write : avop::Mode::read,
      getBuffer(use.access.memref), offset, sizes, strides);
}

/// Builds `form` in the kernel. An atom other than a loop index, a minimum or a
/// maximum becomes an opaque load, clamped to the atom's interval.
Value StreamBuilder::rebuild(const Form &form) {
  Form copy(form.constant);
  for (auto [atom, factor] : form.terms) {
    Operation *op = atom.getDefiningOp();
    Value value = copies.lookupOrNull(atom);
    if (!value && isInside(atom, cut.chunks) && !isFixedIn(atom, cut.chunks) &&
        isa_and_present<arith::MinSIOp, arith::MaxSIOp>(op)) {
      Value x = rebuild(Form::of(op->getOperand(0)));
      Value y = rebuild(Form::of(op->getOperand(1)));
      value = isa<arith::MinSIOp>(op) ? Value(arith::MinSIOp::create(b, x, y))
                                      : arith::MaxSIOp::create(b, x, y);
    } else if (!value) {
      auto at = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(),
                                                   unknowns.getParentBlock());
      Interval interval = getInterval(atom);
      auto limit = [&](__int128 x) {
        return makeIndex(at, std::clamp<__int128>(x, -horizon, horizon));
      };
      value = memref::LoadOp::create(at, unknowns, makeIndex(at, 0));
      value = arith::IndexCastOp::create(at, at.getIndexType(), value);
      value = arith::MaxSIOp::create(at, value, limit(interval.low));
      value = arith::MinSIOp::create(at, value, limit(interval.high));
      copies.map(atom, value);
    }
    copy = copy + Form::atom(value) * factor;
  }
  return copy.build(b);
}

void StreamBuilder::buildAccess(const Use &use) {
  Value offset = makeIndex(b, 0);
  for (auto [axis, index, low, high] : llvm::zip(
           layouts[use.access.memref], use.access.indices, use.low, use.high)) {
    if (!axis.sign)
      continue;
    // Where it has no bound, the box reaches the end of the buffer.
    Value place = rebuild((index - axis.shift) * axis.sign - axis.origin);
    if (!low)
      place = arith::MaxSIOp::create(b, place, makeIndex(b, 0));
    if (!high)
      place = arith::MinSIOp::create(b, place, makeIndex(b, axis.size - 1));
    offset = b.createOrFold<arith::AddIOp>(
        b.createOrFold<arith::MulIOp>(place, makeIndex(b, axis.stride)),
        offset);
  }
  if (use.access.writes)
    memref::StoreOp::create(b, makeInteger(b, b.getI8Type(), 0), use.argument,
                            offset);
  else
    memref::LoadOp::create(b, use.argument, offset);
}

/// Branches are dropped, which can only add accesses.
void StreamBuilder::buildKernel(Operation *op) {
  auto inside = llvm::make_filter_range(
      uses, [&](const Use &use) { return op->isAncestor(use.access.op); });
  if (inside.empty())
    return;
  b.setLoc(op->getLoc());
  if (op->getNumRegions() == 0)
    return buildAccess(*inside.begin());
  OpBuilder::InsertionGuard guard(b);
  if (Loop loop = op) {
    Form upper = loop.getUpper();
    if (loop == cut.round) {
      int64_t pace = 1;
      for (const Use &use : uses)
        for (const std::optional<Line> &line : use.high)
          pace = std::max(pace, line ? line->slope : 1);
      upper = horizon / (pace * cut.block * cut.count);
    }
    // The loop counts from zero, so that the verifier sees the index's period.
    Value first = rebuild(loop.getLower());
    Value steps =
        enterLoop(b, makeIndex(b, 0), rebuild(upper - loop.getLower()))
            .getInductionVar();
    copies.map(loop.getIndex(), arith::AddIOp::create(b, first, steps));
  }
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      buildKernel(&inner);
}

OwningOpRef<ModuleOp> StreamBuilder::build() {
  for (const Access &access : Access::getAll(cut.chunks)) {
    // Outside the loop there are only the chunk's own partial results.
    if (isInside(access.memref, cut.chunks) ||
        !cut.loop->isAncestor(access.op) ||
        !isWrittenIn(access.memref, cut.loop))
      continue;
    Use &use = uses.emplace_back(Use{access, {}, {}, nullptr});
    for (const Form &index : access.indices) {
      use.low.push_back(findBound(index, /*upper=*/false));
      use.high.push_back(findBound(index, /*upper=*/true));
    }
  }
  for (const Use &use : uses)
    if (!layouts.contains(use.access.memref))
      chooseAxes(use.access.memref);

  OwningOpRef<ModuleOp> module =
      ModuleOp::create(b.getLoc(), cut.chunks.getStream());
  b.setInsertionPointToEnd(module->getBody());
  auto addBuffer = [&](StringAttr name, avop::Role role, int64_t bytes) {
    return avop::BufferOp::create(b, name, role, bytes);
  };
  auto addKernel = [&](StringRef name, ArrayRef<Type> types) {
    auto kernel = func::FuncOp::create(b, name, b.getFunctionType(types, {}));
    auto at = OpBuilder::atBlockEnd(kernel.addEntryBlock());
    func::ReturnOp::create(at, b.getLoc());
    return kernel;
  };
  auto getType = [&](Value memref) {
    return MemRefType::get(getBytes(memref), b.getI8Type());
  };
  auto getWhole = [&](avop::Mode mode, FlatSymbolRefAttr name, int64_t bytes) {
    return b.getAttr<avop::BoxAttr>(mode, name, 0, ArrayRef(bytes),
                                    ArrayRef<int64_t>(int64_t(1)));
  };

  // The verifier refuses reads of unwritten bytes, so a prepare stream stands
  // for the caller and writes every buffer.
  auto other = FlatSymbolRefAttr::get(
      addBuffer(b.getStringAttr("unknowns"), avop::Role::prepared, 8));
  SmallVector<Type> types{MemRefType::get(1, b.getI64Type())};
  SmallVector<Attribute> boxes{getWhole(avop::Mode::write, other, 8)};
  for (Value memref : llvm::make_first_range(layouts)) {
    addBuffer(getBuffer(memref).getAttr(), avop::Role::prepared,
              getBytes(memref));
    types.push_back(getType(memref));
    boxes.push_back(
        getWhole(avop::Mode::write, getBuffer(memref), getBytes(memref)));
  }
  func::FuncOp caller = addKernel("caller", types);
  types = {b.getIndexType(), types.front()};
  for (const Use &use : uses)
    types.push_back(getType(use.access.memref));
  func::FuncOp kernel = addKernel("chunk", types);
  auto addStream = [&](StringRef name, ArrayAttr prepares) {
    b.setInsertionPointToEnd(module->getBody());
    b.createBlock(&avop::StreamOp::create(b, b.getStringAttr(name), prepares,
                                          nullptr, nullptr)
                       .getRegion());
  };
  auto addRun = [&](func::FuncOp callee, ArrayRef<int64_t> indices) {
    avop::RunOp::create(b, FlatSymbolRefAttr::get(callee),
                        b.getDenseI64ArrayAttr(indices), b.getArrayAttr(boxes),
                        nullptr);
  };
  addStream("before", b.getArrayAttr({}));
  addRun(caller, {});
  addStream("chunks", nullptr);
  for (int64_t chunk : llvm::seq(cut.count)) {
    boxes = {getWhole(avop::Mode::read, other, 8)};
    for (const Use &use : uses)
      boxes.push_back(getBox(use, chunk));
    addRun(kernel, chunk);
  }

  copies.map(cut.chunks.getBody()->getArgument(0), kernel.getArgument(0));
  unknowns = kernel.getArgument(1);
  for (auto [use, argument] :
       llvm::zip(uses, kernel.getArguments().drop_front(2)))
    use.argument = argument;
  b.setInsertionPoint(kernel.front().getTerminator());
  buildKernel(cut.chunks);
  return module;
}

OwningOpRef<ModuleOp> jit::buildStream(const Chunking &chunking) {
  return StreamBuilder(chunking).build();
}
