//===- Structure.cpp - The terms of an objective --------------------------===//

#include "Structure.h"

#include "Problems.h"
#include "cel/Dialect/Cel/Autodiff/Derivatives.h"
#include "cel/Dialect/Cel/Autodiff/Passes.h"
#include "cel/Dialect/Cel/IR/Sampling.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

namespace mlir::cel {
#define GEN_PASS_DEF_FINDSTRUCTUREPASS
#define GEN_PASS_DEF_EXTRACTSMOOTHPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// Stands for every degree above two, and for a field that is no polynomial.
static constexpr int higher = 3;
/// Each penalty term has dual variables and kernels of its own. With more, the
/// objective is treated as smooth.
static constexpr size_t maxLengths = 256;
/// Bounds the search for a sum of squares in the operand of a `sqrt`.
static constexpr int maxOpsUnderRoot = 256;

static constexpr std::pair<StringLiteral, bool Traits::*> traitWords[] = {
    {"penalty", &Traits::penalty},     {"separable", &Traits::separable},
    {"quadratic", &Traits::quadratic}, {"least_squares", &Traits::leastSquares},
    {"residuals", &Traits::residuals}, {"independent", &Traits::independent},
    {"batched", &Traits::batched},     {"scored", &Traits::scored}};

Traits Traits::read(func::FuncOp function) {
  auto words = function->getAttrOfType<ArrayAttr>(structureAttrName)
                   .getAsValueRange<StringAttr>();
  Traits traits{};
  for (auto [word, member] : traitWords)
    traits.*member = llvm::is_contained(words, word);
  return traits;
}

void Traits::write(func::FuncOp function) const {
  SmallVector<StringRef> words;
  for (auto [word, member] : traitWords)
    if (this->*member)
      words.push_back(word);
  function->setAttr(structureAttrName,
                    Builder(function).getStrArrayAttr(words));
}

Structure::Degrees Structure::findDegrees(ArrayRef<Value> heldFixed) const {
  DenseSet<Value> held(heldFixed.begin(), heldFixed.end());
  Degrees found;
  for (Value variable : getVariables(function))
    found[variable] = 1;
  for (Operation &op : body) {
    int sum = 0, degree = 0;
    for (Value operand : op.getOperands()) {
      sum += found.lookup(operand);
      degree = std::max(degree, found.lookup(operand));
    }
    if (degree == 0)
      continue;
    if (isProduct(&op))
      degree = std::min(sum, higher);
    else if (isa<DivOp, InterpolateOp, SpreadOp>(op)
                 ? sum > found.lookup(op.getOperand(0))
                 : !isa<LinearOpInterface, WhereOp>(op))
      degree = higher;
    for (Value result : op.getResults())
      if (!held.contains(result))
        found[result] = degree;
  }
  return found;
}

bool Structure::passesOn(OpOperand &use) const {
  Operation *op = use.getOwner();
  if (isProduct(op))
    return isFixed(op->getOperand(1 - use.getOperandNumber()));
  if (isa<DivOp, TakeOp, ScatterAddOp>(op))
    return isFixed(op->getOperand(1));
  if (isa<WhereOp, ProjectOp>(op))
    return isFixed(op->getOperand(0));
  return isa<LinearOpInterface>(op) && areFixed(getCoordinates(op));
}

bool Structure::collectSquares(Value sum, SmallVector<Value> &found,
                               int &budget) const {
  Operation *op = sum.getDefiningOp();
  if (--budget < 0 || !op || isFixed(sum) || isComplex(sum))
    return false;
  if (Value root = matchSquare(sum)) {
    bool isNew = !llvm::is_contained(found, sum);
    found.push_back(sum);
    return isNew && isAffine(root);
  }
  if (isa<AddOp>(op))
    return collectSquares(op->getOperand(0), found, budget) &&
           collectSquares(op->getOperand(1), found, budget);
  if (isa<MulOp, DivOp, ProjectOp>(op)) {
    OpOperand &use = op->getOpOperand(isFixed(op->getOperand(0)));
    return passesOn(use) && collectSquares(use.get(), found, budget);
  }
  // An op that repeats elements would put each in several groups.
  return op->hasTrait<SumOfTaps>() && !getAxisRule(op).repeats(0) &&
         collectSquares(op->getOperand(0), found, budget);
}

/// Whether `op` gives singular values that all get the same weight.
static bool isSummedSpectrum(Operation *op) {
  return isa<SingularValuesOp>(op) &&
         llvm::all_of(op->getUsers(), [](Operation *user) {
           auto sum = dyn_cast<ReduceOp>(user);
           return sum &&
                  llvm::is_contained(sum.getAxes(),
                                     getShape(sum.getInput()).size() - 1);
         });
}

Structure::Structure(func::FuncOp function)
    : function(function), objective(function.front().back().getOperand(0)),
      body(function.front()), degrees(findDegrees({})) {
  for (Operation &op : llvm::reverse(body.without_terminator())) {
    if (op.getNumResults() != 1 || isFixed(op.getResult(0)))
      continue;
    Value value = op.getResult(0);
    if (!llvm::all_of(value.getUses(), [&](OpOperand &use) {
          return isa<func::ReturnOp>(use.getOwner()) ||
                 (passesOn(use) &&
                  terms.contains(use.getOwner()->getResult(0)));
        }))
      continue;
    Length length{value, {}};
    int budget = maxOpsUnderRoot;
    if (matchSquare(value))
      squares.push_back(value);
    else if (isa<AbsOp>(op) || isSummedSpectrum(&op)
                 ? isAffine(op.getOperand(0))
                 : isa<SqrtOp>(op) &&
                       collectSquares(op.getOperand(0), length.squares, budget))
      lengths.push_back(length);
    else
      terms.insert(value);
  }
  std::reverse(lengths.begin(), lengths.end());

  // An objective that is a single Euclidean norm is differentiable except at a
  // zero residual, so L-BFGS suits it better than a proximal method.
  bool isLoneNorm = lengths.size() == 1 && !lengths[0].squares.empty() &&
                    getShape(lengths[0].value).empty() &&
                    findDegrees(getLengthValues()).lookup(objective) == 0;
  if (isLoneNorm || lengths.size() > maxLengths)
    lengths.clear();
}

SmallVector<Value> Structure::getLengthValues() const {
  return llvm::map_to_vector(lengths, [](const Length &l) { return l.value; });
}

bool Structure::isSeparable() const {
  return !lengths.empty() && llvm::all_of(lengths, [&](const Length &length) {
    if (!length.squares.empty() || length.isNuclear())
      return false;
    Value field = length.value.getDefiningOp()->getOperand(0);
    while (Operation *op = field.getDefiningOp()) {
      auto varying = llvm::filter_to_vector(
          op->getOperands(), [&](Value x) { return !isFixed(x); });
      if (varying.size() != 1 || !(op->hasTrait<Pointwise>() ||
                                   (isView(op) && !getAxisRule(op).repeats(0))))
        return false;
      field = varying[0];
    }
    return true;
  });
}

bool Structure::isQuadratic() const {
  return findDegrees(getLengthValues()).lookup(objective) <= 2;
}

bool Structure::isSumOfSquares() const {
  SmallVector<Value> held = getLengthValues();
  held.append(squares);
  return !squares.empty() && findDegrees(held).lookup(objective) <= 1;
}

bool Structure::isLeastSquares() const {
  return isSumOfSquares() &&
         llvm::all_of(body.without_terminator(), [&](Operation &op) {
           if (isa<TakeOp, ScatterAddOp>(op))
             return isFixed(op.getOperand(1));
           // Taps on a spectrum interfere, which a diagonal would not show.
           if (Sampling::match(&op) && !isFixed(op.getResult(0)))
             return isa<InterpolateOp>(op) && areFixed(getCoordinates(&op)) &&
                    !op.getOperand(0).getDefiningOp<FtOp>();
           return op.hasTrait<Pointwise>() || isa<LinearOpInterface>(op) ||
                  areFixed(op.getOperands());
         });
}

FailureOr<SmallVector<Value>> Structure::buildWeights(OpBuilder &builder,
                                                      ValueRange terms) const {
  Value one =
      createConstant(builder, objective.getLoc(), objective.getType(), 1);
  return buildVjp(builder, objective, terms, one);
}

Value cel::addArgument(func::FuncOp function, const Twine &name, Type type,
                       StringRef role) {
  Builder builder(function);
  unsigned index = function.getNumArguments();
  std::ignore =
      function.insertArgument(index, type,
                              builder.getDictionaryAttr(builder.getNamedAttr(
                                  role, builder.getStringAttr("cel." + name))),
                              function.getLoc());
  return function.getArgument(index);
}

StringRef cel::getName(func::FuncOp function, Value argument) {
  unsigned index = cast<BlockArgument>(argument).getArgNumber();
  auto name = function.getArgAttrOfType<StringAttr>(index, variableAttrName);
  return name ? name
              : function.getArgAttrOfType<StringAttr>(index, parameterAttrName);
}

LogicalResult cel::extractPart(
    ModuleOp module,
    function_ref<FailureOr<SmallVector<Value>>(OpBuilder &, Structure &)>
        build) {
  auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
  if (functions.size() != 1 || !functions[0]->hasAttr(objectiveAttrName) ||
      !functions[0]->removeAttr(structureAttrName))
    return module.emitError(
        "expected one objective with cel.structure; run --cel-find-structure");
  if (failed(rewriteObjectives(
          module, 1,
          [&](OpBuilder &builder, func::FuncOp function, ValueRange) {
            Structure structure(function);
            return build(builder, structure);
          })))
    return failure();
  SmallVector<Operation *> ops(
      llvm::make_pointer_range(functions[0].front().without_terminator()));
  for (Operation *op : llvm::reverse(ops))
    if (op->use_empty())
      op->erase();
  return success();
}

static FailureOr<SmallVector<Value>> dropPenalty(OpBuilder &builder,
                                                 Structure &structure) {
  for (Length &length : structure.lengths) {
    builder.setInsertionPointAfterValue(length.value);
    length.value.replaceAllUsesWith(createConstant(
        builder, length.value.getLoc(), length.value.getType(), 0));
  }
  return SmallVector<Value>(structure.function.front().back().getOperands());
}

namespace {

struct FindStructure : cel::impl::FindStructurePassBase<FindStructure> {
  void runOnOperation() override {
    OpPassManager pm(ModuleOp::getOperationName());
    // The structure is that of the model as the user's rules leave it.
    auto addUserRules = [&] {
      if (getOperation()->hasAttr(rulesAttrName))
        pm.addPass(createRulesPass());
      pm.addPass(createExpandPass());
    };
    pm.addPass(createCheckModelPass());
    addUserRules();
    for (int round = 0; round < 2; ++round) {
      pm.addPass(createCSEPass());
      pm.addPass(createCanonicalizerPass());
      if (round == 0) {
        addUserRules();
        pm.addPass(createExpandDerivativesPass());
      }
    }
    pm.addPass(createCSEPass());
    if (failed(runPipeline(pm, getOperation())))
      return signalPassFailure();

    func::FuncOp function = *getOperation().getOps<func::FuncOp>().begin();
    if (!function->hasAttr(objectiveAttrName)) {
      function.emitError("the model is no objective; expected cel.objective");
      return signalPassFailure();
    }
    Structure structure(function);
    Problems problems(structure);
    bool small = problems.areSmall();
    Traits{.penalty = !structure.lengths.empty(),
           .separable = structure.isSeparable(),
           .quadratic = structure.isQuadratic(),
           .leastSquares = structure.isLeastSquares(),
           .residuals = structure.isSumOfSquares(),
           .independent = small,
           .batched = small && problems.getCount() > 1,
           .scored = small && Losses(structure).areScored()}
        .write(function);
  }
};

struct ExtractSmooth : cel::impl::ExtractSmoothPassBase<ExtractSmooth> {
  void runOnOperation() override {
    if (failed(extractPart(getOperation(), dropPenalty)))
      signalPassFailure();
  }
};

} // namespace
