//===- BuildSolver.cpp - Chooses a method, and derives its programs -------===//

#include "Problems.h"
#include "cel/Dialect/Cel/IR/SolverInfo.h"
#include "cel/Dialect/Cel/Solver/Passes.h"
#include "mlir/Pass/PassManager.h"

namespace mlir::cel {
#define GEN_PASS_DEF_BUILDSOLVERPASS
#include "cel/Dialect/Cel/Solver/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static int64_t countDuals(const Structure &structure) {
  int64_t count = 0;
  for (const Length &length : structure.lengths)
    count += std::max<int64_t>(std::ssize(length.squares), 1);
  return count;
}

/// The extents of the batch axes, in the order of the first variable.
static Indices getBatchShape(const Structure &structure) {
  Value first = getVariables(structure.function).front();
  Indices shape;
  for (auto [axis, extent] :
       llvm::zip(Problems(structure).getAxes(first), getShape(first)))
    if (axis != Problems::inner)
      shape.push_back(extent);
  return shape;
}

/// Moves the module's contents and attributes into a nested module.
static ModuleOp nestContents(ModuleOp module, StringRef name) {
  auto nested = ModuleOp::create(module.getLoc(), name);
  nested.getBodyRegion().takeBody(module.getBodyRegion());
  module.getBodyRegion().emplaceBlock().push_back(nested);
  nested->setDiscardableAttrs(module->getDiscardableAttrDictionary());
  module->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  return nested;
}

namespace {
struct BuildSolver : cel::impl::BuildSolverPassBase<BuildSolver> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(build()))
      signalPassFailure();
  }

private:
  LogicalResult build();
  StringRef chooseMethod(const Traits &traits) const;
  LogicalResult checkMethod(StringRef chosen, const Traits &traits);
  FailureOr<ModuleOp> derive(ModuleOp source, StringRef name,
                             std::unique_ptr<Pass> pass);

  /// The mistake is in the call, and so at no line of the model.
  InFlightDiagnostic refuse() {
    return emitError(UnknownLoc::get(&getContext()));
  }
};
} // namespace

StringRef BuildSolver::chooseMethod(const Traits &traits) const {
  if (method != "auto")
    return method;
  if (prox)
    return "fista";
  if (traits.penalty)
    return "proximal";
  if (traits.quadratic)
    return "cg";
  return (traits.batched || traits.scored) && !distributed ? "lm" : "lbfgs";
}

LogicalResult BuildSolver::checkMethod(StringRef chosen, const Traits &traits) {
  if (prox && chosen != "fista")
    return refuse() << "prox needs the method 'fista', not '" << chosen << "'";
  if (prox && traits.penalty)
    return refuse() << "a proximal map needs FISTA, and an objective with no "
                       "exact absolute value or length";
  if (chosen == "cg" && (!traits.quadratic || traits.penalty))
    return refuse() << "conjugate gradients need a quadratic objective, and "
                       "this one is not; leave the method out";
  if (chosen == "gauss-newton" && (!traits.residuals || traits.penalty))
    return refuse() << "the method 'gauss-newton' needs a weighted sum of "
                       "squares, and this is none";
  if (chosen == "lm" && distributed)
    return refuse() << "the method 'lm' runs in one process; give each rank "
                       "its own problems";
  if (chosen == "lm" && !traits.independent)
    return refuse() << "the method 'lm' needs a smooth sum of independent "
                       "problems with at most 16 real unknowns each, in one "
                       "precision and without cel.iterate; for one large sum "
                       "of squares, use 'gauss-newton'";
  return success();
}

/// Runs `pass` on a copy of `source`, at the end of the solver's module.
FailureOr<ModuleOp> BuildSolver::derive(ModuleOp source, StringRef name,
                                        std::unique_ptr<Pass> pass) {
  ModuleOp copy = source.clone();
  copy.setSymName(name);
  getOperation().push_back(copy);
  OpPassManager pm(ModuleOp::getOperationName());
  pm.addPass(std::move(pass));
  if (failed(runPipeline(pm, copy)))
    return failure();
  return copy;
}

LogicalResult BuildSolver::build() {
  auto choices = ArrayRef(solverMethods).drop_front();
  if (method != "auto" && !llvm::is_contained(choices, StringRef(method)))
    return refuse() << "the method is one of '" << llvm::join(choices, "', '")
                    << "', not '" << StringRef(method) << "'";

  ModuleOp whole = nestContents(getOperation(), "whole");
  FailureOr<ModuleOp> simplified =
      derive(whole, "simplified", createFindStructurePass());
  if (failed(simplified))
    return failure();
  func::FuncOp function = *simplified->getOps<func::FuncOp>().begin();
  Traits traits = Traits::read(function);

  SolverInfo info;
  info.numVariables = std::ssize(getVariables(function));
  if (info.numVariables == 0)
    return refuse() << "the objective has no variable";
  info.method = chooseMethod(traits);
  if (failed(checkMethod(info.method, traits)))
    return failure();

  bool fits = info.method == "lm";
  bool isSplit = traits.penalty && info.method != "lbfgs";
  // A batch of fits reports each one's failure instead.
  info.fallsBack = method == "auto" && !prox && info.method != "lbfgs" &&
                   !(fits && traits.batched);
  // The traits are those of the smooth part, and only descent methods use them.
  bool usesTraits = fits ? info.fallsBack : isSplit || !traits.penalty;
  info.quadratic = usesTraits && traits.quadratic;
  info.separable = usesTraits && traits.separable;
  if (isSplit)
    info.numDuals = countDuals(Structure(function));
  if (fits)
    info.problems.assign(ArrayRef(getBatchShape(Structure(function))));

  struct Extraction {
    StringRef name;
    bool isNeeded;
    std::function<std::unique_ptr<Pass>()> create;
  };
  info.getProgram("whole") = FlatSymbolRefAttr::get(whole);
  for (const auto &[name, isNeeded, create] :
       {Extraction{"smooth", isSplit, createExtractSmoothPass},
        {"penalty", isSplit, createExtractPenaltyPass},
        {"diagonal", usesTraits && traits.leastSquares,
         createExtractDiagonalPass},
        {"normal", info.method == "gauss-newton", createExtractNormalPass},
        {"fit", fits, [&] { return createExtractFitPass({gpu}); }},
        {"step", fits, [&] { return createExtractStepPass({gpu}); }}}) {
    if (!isNeeded)
      continue;
    if (failed(derive(*simplified, name, create())))
      return failure();
    info.getProgram(name) = FlatSymbolRefAttr::get(&getContext(), name);
  }
  simplified->erase();
  info.write(getOperation());
  return success();
}
