//===- Walker.cpp - Follows integers and control flow ---------------------===//

#include "Walker.h"

#include "cel/Runtime/Loops.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::avop;
using jit::Touches;
using jit::Walker;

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
