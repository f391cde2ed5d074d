//===- Touches.cpp - The elements that each access may touch --------------===//

#include "Walker.h"

using namespace mlir;
using namespace mlir::avop;
using jit::Touch;
using jit::Walker;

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
