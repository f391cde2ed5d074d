//===- LinkSolver.cpp - One module from the programs of a solver ----------===//

#include "Absorb.h"
#include "Constants.h"
#include "cel/Conversion/Passes.h"
#include "cel/Conversion/SolverChoice.h"
#include "cel/Target/Program.h"

#include <bit>

namespace mlir::cel {
#define GEN_PASS_DEF_LINKSOLVERPASS
#include "cel/Conversion/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;
namespace runtime = ::cel::runtime;

/// In the order of `solverPrograms`, with null where there is none.
using Programs = std::array<LLVM::GlobalOp, runtime::numParts>;

static FailureOr<Programs> findPrograms(ModuleOp module,
                                        const SolverInfo &info) {
  Programs programs;
  size_t count = 0;
  for (auto [symbol, role, program] :
       llvm::zip(info.programs, solverPrograms, programs)) {
    if (!symbol)
      continue;
    auto nested = module.lookupSymbol<ModuleOp>(symbol);
    if (nested && symbol.getValue() == role)
      program = findProgram(nested);
    if (!program)
      return emitError(module.getLoc())
             << "expected a module @" << role
             << " in the LLVM dialect; run builtin.module(cel-pipeline) first";
    ++count;
  }
  if (count != module.getBody()->getOperations().size())
    return emitError(module.getLoc(),
                     "the module holds more than the programs of cel.solver");
  return programs;
}

static void addPlan(SymbolTable &symbols, const Twine &name,
                    const SolverInfo &info, const Programs &programs) {
  using Row =
      std::array<int64_t, sizeof(runtime::SolverChoice) / sizeof(int64_t)>;
  SmallVector<int64_t> numbers{runtime::solverPlanVersion};
  llvm::append_range(numbers, std::bit_cast<Row>(getChoice(info)));
  auto pointers = llvm::to_vector(programs);
  pointers.emplace_back(); // CelSolverPlan::compile
  static_assert(sizeof(CelSolverPlan) ==
                sizeof(Row) + sizeof(int64_t) * (runtime::numParts + 2));
  avop::Constants(symbols)
      .addRecord(name.str(), numbers, pointers)
      .setLinkage(LLVM::Linkage::External);
}

static LogicalResult link(ModuleOp module) {
  FailureOr<SolverInfo> info = SolverInfo::read(module);
  if (failed(info))
    return failure();
  FailureOr<Programs> programs = findPrograms(module, *info);
  if (failed(programs))
    return failure();
  SmallVector<OwningOpRef<ModuleOp>> sources;
  for (LLVM::GlobalOp program : *programs)
    if (program) {
      sources.emplace_back(program->getParentOfType<ModuleOp>());
      sources.back()->getOperation()->remove();
    }

  // The objective keeps its symbols, so the result is still its program.
  ModuleOp whole = *sources.front();
  module.getBodyRegion().takeBody(whole.getBodyRegion());
  module->setDiscardableAttrs(whole->getDiscardableAttrDictionary());
  SymbolTable symbols(module);
  for (OwningOpRef<ModuleOp> &source : llvm::drop_begin(sources)) {
    // With one list of CPU features, --cel-select-target can run again.
    if (Operation *features = source->lookupSymbol("cel.cpu_features"))
      features->erase();
    avop::absorb(symbols, *source);
  }

  StringRef name = programs->front().getName().drop_back(programSuffix.size());
  for (auto [symbol, role, program] :
       llvm::zip(info->programs, solverPrograms, *programs)) {
    if (!program)
      continue;
    if (program != programs->front())
      program.setSymName((name + "_" + role + programSuffix).str());
    symbol = FlatSymbolRefAttr::get(program);
  }
  addPlan(symbols, name + solverSuffix, *info, *programs);
  info->write(module);
  return success();
}

namespace {
struct LinkSolver : mlir::cel::impl::LinkSolverPassBase<LinkSolver> {
  void runOnOperation() override {
    if (failed(link(getOperation())))
      signalPassFailure();
  }
};
} // namespace
