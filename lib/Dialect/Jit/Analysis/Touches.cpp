//===- Touches.cpp - The elements that each access may touch --------------===//

#include "Touches.h"

#include "../../AVOp/Analysis/Integers.h"
#include "cel/Runtime/Loops.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::avop;
using jit::Touch;
using jit::Touches;

namespace {
class Walker {
public:
  /// Without a `scope`, the function is the final one.
  Walker(Touches &found, Operation *scope)
      : found(found), integers(found.atoms), scope(scope) {}
  LogicalResult walkFunction(func::FuncOp function);

private:
  LogicalResult walk(Region &region, ArrayRef<Form> facts = {});
  LogicalResult visit(Operation *op);
  LogicalResult visitLoop(scf::ForOp op);
  LogicalResult visitBranch(scf::IfOp op);
  std::optional<Form> computeIndex(Operation *op);
  void visitPlain(Operation *op);
  void addCases(Value failure, SmallVector<Facts> &cases);
  Form multiply(const Form &x, const Form &y);
  Form getSize(Value memref, int64_t axis);
  LogicalResult record(Operation *op);
  void addActive(Facts &facts, Value mask);
  Form addLane(Touch &touch, VectorType type, Value mask);
  LogicalResult locate(Touch &touch, Form address);
  SmallVector<Form, 2> getForms(ValueRange values) const {
    return llvm::map_to_vector<2>(values,
                                  [&](Value x) { return integers.get(x); });
  }
  void forget(ValueRange values) {
    for (Value value : values)
      if (inLanes)
        integers.set(value, Form::ofUnknown());
      else
        integers.forget(value);
  }
  bool isLocal(const Form &form) const {
    return llvm::any_of(form.terms,
                        [&](auto term) { return found.isLocal[term.first]; });
  }
  void classifyAtoms(bool local);

  Touches &found;
  Integers integers;
  Operation *scope;
  /// What holds here. `integers` is not told, as its proofs would be slow.
  Facts known;
  /// In a loop that will be vectorised: the first atom that may vary with it.
  /// Only sums and extremes of its counters are followed there.
  std::optional<Atom> inLanes;
  jit::ChunksOp chunks;
  Form block;
  /// What holds for some lane, in a branch that runs if any is active.
  Facts witness;
  DenseMap<Atom, jit::OffsetOp> offsets;
  DenseMap<Value, std::pair<SmallVector<Form, 2>, SmallVector<Form, 2>>>
      layouts;
  std::map<std::pair<Form, Form>, Form> products;
  std::map<std::pair<void *, int64_t>, Form> sizes;
};
} // namespace

/// A new atom is as local as its operands, if they decide it.
void Walker::classifyAtoms(bool local) {
  while (found.isLocal.size() < found.atoms.getRanges().size()) {
    const Definition &atom = found.atoms[found.isLocal.size()];
    bool isFunction = atom.kind >= Definition::Quotient &&
                      atom.kind < Definition::Choice && !atom.a.unknown &&
                      !atom.b.unknown;
    found.isLocal.push_back(isFunction ? isLocal(atom.a) || isLocal(atom.b)
                                       : local);
  }
}

Form Walker::multiply(const Form &x, const Form &y) {
  if (x.isConstant() || y.isConstant())
    return x.isConstant() ? y * x.constant : x * y.constant;
  auto isOpaque = [&](const Form &form) {
    return form.unknown || (inLanes && form.terms.back().first >= *inLanes);
  };
  if (isOpaque(x) || isOpaque(y))
    return Form::ofUnknown();
  auto [entry, added] = products.try_emplace(std::minmax(x, y));
  if (added) {
    entry->second = found.atoms.addFree(Bounds::ofBits(64));
    classifyAtoms(isLocal(x) || isLocal(y));
  }
  return entry->second;
}

Form Walker::getSize(Value memref, int64_t axis) {
  auto type = cast<MemRefType>(memref.getType());
  if (!type.isDynamicDim(axis))
    return type.getDimSize(axis);
  if (auto alloc = memref.getDefiningOp<memref::AllocOp>())
    return integers.get(alloc->getOperand(type.getDynamicDimIndex(axis)));
  auto [entry, added] = sizes.try_emplace({memref.getAsOpaquePointer(), axis});
  if (added) {
    entry->second = found.atoms.addFree(Bounds::ofBits(64));
    classifyAtoms(/*local=*/false);
  }
  return entry->second;
}

static bool narrows(Value mask, Value wider) {
  auto both = mask.getDefiningOp<arith::AndIOp>();
  return mask == wider || (both && narrows(both.getLhs(), wider));
}

/// Adds what holds for an active lane. A `while` loop carries its mask, which
/// keeps what held at the start if each iteration only narrows it.
void Walker::addActive(Facts &facts, Value mask) {
  facts.append(integers.getCondition(mask).ifTrue);
  while (auto both = mask.getDefiningOp<arith::AndIOp>())
    mask = both.getLhs();
  auto argument = dyn_cast<BlockArgument>(mask);
  auto loop = argument
                  ? dyn_cast<scf::WhileOp>(argument.getOwner()->getParentOp())
                  : nullptr;
  if (!loop)
    return;
  OperandRange passed = loop.getConditionOp().getArgs();
  unsigned position = argument.getArgNumber();
  if (argument.getOwner() == loop.getAfterBody())
    return addActive(facts, passed[position]);
  auto next = dyn_cast<BlockArgument>(loop.getYieldOp().getOperand(position));
  if (next && next.getOwner() == loop.getAfterBody() &&
      narrows(passed[next.getArgNumber()], argument))
    addActive(facts, loop.getInits()[position]);
}

/// Returns the distance of an active lane from the access's first element.
Form Walker::addLane(Touch &touch, VectorType type, Value mask) {
  if (!mask)
    return found.atoms.addFree({0, type.getNumElements() - 1});
  // A short or reversed stride spreads its mask evenly over a wider access.
  if (auto spread = mask.getDefiningOp<vector::ShuffleOp>();
      spread && matchPattern(spread.getV2(), m_Zero())) {
    ArrayRef<int64_t> sources = spread.getMask();
    int64_t first = llvm::find(sources, 0) - sources.begin();
    int64_t step = llvm::find(sources, 1) - sources.begin() - first;
    if (llvm::all_of(llvm::enumerate(sources), [&](auto entry) {
          return entry.value() >= spread.getV1VectorType().getNumElements() ||
                 (entry.value() >= 0 &&
                  int64_t(entry.index()) == first + step * entry.value());
        })) {
      addActive(touch.facts, spread.getV1());
      return integers.getLane(spread.getV1VectorType()) * step + first;
    }
  }
  addActive(touch.facts, mask);
  return integers.getLane(type);
}

static std::optional<Form> divideExactly(Form form, Wide divisor) {
  if (!divisor || form.constant % divisor)
    return std::nullopt;
  form.constant /= divisor;
  for (int64_t &coefficient : llvm::make_second_range(form.terms)) {
    if (coefficient % divisor)
      return std::nullopt;
    coefficient = int64_t(coefficient / divisor);
  }
  return form;
}

static bool areEqual(ArrayRef<Form> some, ArrayRef<Form> others) {
  return llvm::equal(some, others, [](const Form &x, const Form &y) {
    return (x - y).isConstant() && (x - y).constant == 0;
  });
}

/// Finds indices that have `address`. Any would do, as they must be in range.
LogicalResult Walker::locate(Touch &touch, Form address) {
  const Form::Term *term = llvm::find_if(address.terms, [&](Form::Term own) {
    return own.second == 1 && offsets.contains(own.first);
  });
  if (term == address.terms.end())
    return failure();
  jit::OffsetOp offset = offsets[term->first];
  address = address - Form::ofAtom(term->first);
  touch.indices = getForms(offset.getIndices());
  touch.sizes = getForms(offset.getSizes());
  if (auto axes =
          offset->getAttrOfType<DenseI64ArrayAttr>(jit::trustedAttrName))
    touch.trusted = axes;
  SmallVector<Form, 2> strides = getForms(offset.getStrides());
  auto &layout =
      layouts.try_emplace(touch.memref, touch.sizes, strides).first->second;
  if (!areEqual(layout.first, touch.sizes) || !areEqual(layout.second, strides))
    return failure();
  // The caller answers for an argument's layout. A local array is in C order.
  if (auto alloc = touch.memref.getDefiningOp<memref::AllocOp>()) {
    Form count = 1;
    for (auto [size, stride] : llvm::reverse(llvm::zip(touch.sizes, strides))) {
      if (!areEqual(stride, count))
        return failure();
      count = multiply(size, count);
    }
    if (!areEqual(getSize(alloc, 0), count))
      return failure();
  }

  auto moveAlong = [&](ArrayRef<int64_t> steps) {
    Form distance;
    for (auto [step, stride] : llvm::zip(steps, strides))
      distance = distance + stride * step;
    std::optional<Form> count = distance.isConstant()
                                    ? divideExactly(address, distance.constant)
                                    : std::nullopt;
    if (count)
      for (auto [index, step] : llvm::zip(touch.indices, steps))
        index = index + *count * step;
    return count.has_value();
  };
  ArrayRef<int64_t> steps = offset.getSteps().value_or(ArrayRef<int64_t>());
  if (areEqual(address, Form(0)) || moveAlong(steps))
    return success();
  for (size_t axis : llvm::reverse(llvm::seq(strides.size()))) {
    SmallVector<int64_t> unit(strides.size());
    unit[axis] = 1;
    if (moveAlong(unit))
      return success();
  }
  return failure();
}

LogicalResult Walker::record(Operation *op) {
  OperandRange operands = op->getOperands();
  bool valueFirst = isa<memref::StoreOp, vector::StoreOp>(op);
  bool writes = op->getNumResults() == 0;
  Value memref = operands[valueFirst];
  bool isShared =
      chunks && !chunks->isAncestor(memref.getParentBlock()->getParentOp());
  Touch touch{op,   memref, writes, {},
              {},   {},     known,  isShared ? chunks : nullptr,
              block};
  if (scope) {
    touch.indices = getForms(operands.drop_front(valueFirst + 1));
    for (int64_t axis : llvm::seq<int64_t>(touch.indices.size()))
      touch.sizes.push_back(getSize(memref, axis));
  } else {
    Form address = integers.get(operands[valueFirst + 1]);
    Value mask = operands[operands.size() - 2];
    if (isa<memref::LoadOp, memref::StoreOp>(op)) {
      touch.facts.append(witness);
    } else if (isa<vector::GatherOp, vector::ScatterOp>(op)) {
      addActive(touch.facts, mask);
      address = address + integers.get(operands[2]);
    } else {
      Value data = !writes      ? op->getResult(0)
                   : valueFirst ? operands.front()
                                : operands.back();
      address =
          address +
          addLane(touch, cast<VectorType>(data.getType()),
                  isa<vector::LoadOp, vector::StoreOp>(op) ? Value() : mask);
    }
    classifyAtoms(/*local=*/true);
    if (failed(locate(touch, address)))
      return emitError(op->getLoc())
             << "cannot tell which element " << op->getName() << " touches";
  }
  found.all.push_back(std::move(touch));
  forget(op->getResults());
  return success();
}

LogicalResult Walker::walk(Region &region, ArrayRef<Form> facts) {
  size_t depth = known.size();
  llvm::append_range(known, facts);
  classifyAtoms(/*local=*/bool(chunks));
  for (Operation &op : region.getOps()) {
    if (failed(visit(&op)))
      return failure();
    classifyAtoms(chunks ||
                  llvm::any_of(op.getResultTypes(), llvm::IsaPred<VectorType>));
  }
  known.truncate(depth);
  return success();
}

LogicalResult Walker::visitLoop(scf::ForOp op) {
  forget(op.getResults());
  llvm::SaveAndRestore lanes(inLanes);
  if (!inLanes && scope && op->hasAttr(jit::lanesAttrName))
    inLanes = found.atoms.getRanges().size();
  forget(op.getBody()->getArguments());
  if (!matchPattern(op.getStep(), m_One()) || op.getUnsignedCmp())
    return walk(op.getRegion());
  Form first = integers.get(op.getLowerBound());
  Form last = integers.get(op.getUpperBound()) - 1;
  Form index = found.atoms.addFree(Bounds::ofBits(64).meet(
      {found.atoms.getRange(first).low, found.atoms.getRange(last).high}));
  integers.set(op.getInductionVar(), index);
  found.counters.insert_range(llvm::make_first_range(index.terms));
  llvm::SaveAndRestore dealt(block, chunks && op->hasAttr(jit::roundsAttrName)
                                        ? block + index * chunks.getCount()
                                        : block);
  return walk(op.getRegion(), {index - first, last - index});
}

void Walker::addCases(Value failure, SmallVector<Facts> &cases) {
  if (auto both = failure.getDefiningOp<arith::AndIOp>())
    for (Value part : both->getOperands())
      addCases(part, cases);
  else
    cases.push_back(integers.getCondition(failure).ifFalse);
}

LogicalResult Walker::visitBranch(scf::IfOp op) {
  Condition condition = integers.getCondition(op.getCondition());
  // A failed assumption comes before every access.
  if (auto fail = dyn_cast<jit::FailOp>(op.thenBlock()->front());
      fail && found.all.empty() && isa<func::FuncOp>(op->getParentOp()) &&
      fail.getSiteAttr().getInt() == ::cel::runtime::failedAssumption) {
    addCases(op.getCondition(), found.assumptions.emplace_back());
    found.assumedAtoms = found.isLocal.size();
  }
  {
    auto any = op.getCondition().getDefiningOp<vector::ReductionOp>();
    llvm::SaveAndRestore some(witness);
    if (any && any.getKind() == vector::CombiningKind::OR && !any.getAcc()) {
      witness.clear();
      addActive(witness, any.getVector());
    }
    if (failed(walk(op.getThenRegion(), condition.ifTrue)))
      return failure();
  }
  if (failed(walk(op.getElseRegion(), condition.ifFalse)))
    return failure();
  forget(op.getResults());
  return success();
}

static bool isWide(Value value) {
  return getTrackedBits(value.getType()) == 64;
}

/// Whether `op` tells as much about a lane of a vector as about a scalar.
static bool survivesLanes(Operation *op) {
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    return compare.getPredicate() >= arith::CmpIPredicate::slt &&
           compare.getPredicate() <= arith::CmpIPredicate::sge;
  if (isa<arith::AndIOp, arith::OrIOp, arith::XOrIOp, arith::SelectOp>(op))
    return getElementTypeOrSelf(op->getResult(0)).isInteger(1);
  return isa<arith::ConstantOp, vector::BroadcastOp, vector::CreateMaskOp>(op);
}

/// The form of a sum, extreme or quotient of indices, which the dialect
/// promises do not wrap.
std::optional<Form> Walker::computeIndex(Operation *op) {
  if (op->getNumOperands() != 2 ||
      !getElementTypeOrSelf(op->getResult(0)).isIndex())
    return std::nullopt;
  Form x = integers.get(op->getOperand(0)), y = integers.get(op->getOperand(1));
  auto is = [exact = dyn_cast<jit::ExactOp>(op)](jit::Arithmetic kind) mutable {
    return exact && exact.getKind() == kind;
  };
  if (x.unknown || y.unknown)
    return std::nullopt;
  if (isa<arith::AddIOp>(op) || is(jit::Arithmetic::add))
    return x + y;
  if (isa<arith::SubIOp>(op) || is(jit::Arithmetic::sub))
    return x - y;
  if (isa<arith::MulIOp>(op) || is(jit::Arithmetic::mul))
    return multiply(x, y);
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
    return found.atoms.add(
        {isa<arith::MinSIOp>(op) ? Definition::Min : Definition::Max, x, y});
  if (isa<arith::FloorDivSIOp>(op) && y.isConstant() && y.constant > 0)
    return integers.divide(x, y.constant);
  if (isa<arith::ShRSIOp>(op) && y.isConstant() && y.constant >= 0 &&
      y.constant < 63)
    return integers.divide(x, Wide(1) << y.constant);
  return std::nullopt;
}

void Walker::visitPlain(Operation *op) {
  if (op->getNumResults() != 1 || !getTrackedBits(op->getResult(0).getType()))
    return survivesLanes(op) ? integers.visit(op) : forget(op->getResults());
  Value result = op->getResult(0);
  auto x = [&](unsigned i) { return integers.get(op->getOperand(i)); };
  if (std::optional<Form> form = computeIndex(op)) {
    integers.set(result, *form);
  } else if (auto index = dyn_cast<jit::IndexOp>(op);
             (index && index.getNonnegative()) ||
             isa<vector::BroadcastOp>(op) ||
             (isa<arith::IndexCastOp>(op) && isWide(result) &&
              isWide(op->getOperand(0)))) {
    integers.set(result, x(0));
  } else if (isa<jit::CheckOp>(op)) {
    integers.set(result, x(1));
  } else if (auto dim = dyn_cast<memref::DimOp>(op)) {
    integers.set(result, getSize(dim.getSource(), *dim.getConstantIndex()));
  } else if (auto offset = dyn_cast<jit::OffsetOp>(op)) {
    integers.forget(result);
    offsets[integers.get(result).terms.front().first] = offset;
  } else if ((inLanes || isa<VectorType>(result.getType())) &&
             !survivesLanes(op)) {
    forget(result);
  } else {
    integers.visit(op);
  }
}

LogicalResult Walker::visit(Operation *op) {
  if (isa<memref::LoadOp, memref::StoreOp, vector::LoadOp, vector::StoreOp,
          vector::MaskedLoadOp, vector::MaskedStoreOp, vector::GatherOp,
          vector::ScatterOp>(op))
    return record(op);
  if (!scope &&
      !isa<memref::PrefetchOp, memref::ExtractAlignedPointerAsIndexOp>(op) &&
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
    return emitError(op->getLoc())
           << "cannot tell what memory " << op->getName() << " touches";
  if (!op->getNumRegions()) {
    visitPlain(op);
    return success();
  }
  if (scope && !scope->isAncestor(op) && !op->isAncestor(scope)) {
    forget(op->getResults());
    return success();
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return visitLoop(loop);
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return visitBranch(branch);
  if (auto inner = dyn_cast<jit::ChunksOp>(op)) {
    if (chunks)
      return inner.emitOpError("is nested in another");
    llvm::SaveAndRestore inside(chunks, inner);
    block = found.atoms.addFree({0, Wide(inner.getCount()) - 1});
    integers.set(inner.getBody()->getArgument(0), block);
    return walk(inner.getRegion());
  }
  forget(op->getResults());
  for (Region &region : op->getRegions()) {
    forget(region.getArguments());
    if (failed(walk(region)))
      return failure();
  }
  return success();
}

LogicalResult Walker::walkFunction(func::FuncOp function) {
  // A constant vector may lie outside the chunks, yet each has its own lanes.
  if (!scope)
    function.walk([&](Operation *op) {
      for (Type type : op->getResultTypes())
        if (isa<VectorType>(type))
          integers.getLane(type);
    });
  classifyAtoms(/*local=*/true);
  forget(function.getArguments());
  return walk(function.getBody());
}

FailureOr<Touches> jit::findFinalTouches(func::FuncOp function) {
  Touches found;
  if (failed(Walker(found, nullptr).walkFunction(function)))
    return failure();
  return found;
}

Touches jit::findEarlyTouches(func::FuncOp function, Operation *scope) {
  Touches found;
  (void)Walker(found, scope).walkFunction(function);
  return found;
}
