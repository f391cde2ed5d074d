//===- UserRules.cpp - Canonicalization with an expert's own rules --------===//

#include "cel/Dialect/Cel/IR/Cel.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

namespace mlir::cel {
#define GEN_PASS_DEF_RULESPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static constexpr int maxRounds = 32;
static constexpr int64_t rewritesPerOp = 64;

/// The PDL, as text, of the PDLL in `file`.
static StringAttr compileRules(StringRef file, Location loc) {
  SmallString<128> output;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("cel-rules", "mlir", output)) {
    emitError(loc, "cannot create a temporary file: ") << error.message();
    return {};
  }
  llvm::FileRemover remover(output);
  // The file holds the diagnostics until, on success, the PDL replaces them.
  std::string problem;
  int status = llvm::sys::ExecuteAndWait(
      CEL_PDLL, {"mlir-pdll", "-x=mlir", "-o", output, "--", file},
      std::nullopt, {StringRef(), output.str(), output.str()}, 0, 0, &problem);
  auto text = llvm::MemoryBuffer::getFile(output);
  if (status != 0 || !text) {
    emitError(loc, "cannot compile the rules in '")
        << file << "': " << problem << (text ? (*text)->getBuffer() : "");
    return {};
  }
  return StringAttr::get(loc.getContext(), (*text)->getBuffer());
}

/// Refuses what PDL's interpreter would take on trust.
static LogicalResult checkStep(Operation *step) {
  if (isa<pdl::ApplyNativeConstraintOp, pdl::ApplyNativeRewriteOp>(step))
    return emitError(step->getLoc(),
                     "rule calls native code; expected only PDLL");
  if (isa<pdl::EraseOp>(step))
    return emitError(step->getLoc(), "rule erases an op; expected `replace`");
  if (auto replace = dyn_cast<pdl::ReplaceOp>(step))
    if (replace.getReplValues().size() > 1)
      return emitError(step->getLoc(),
                       "rule gives several values; expected one");
  auto op = dyn_cast<pdl::OperationOp>(step);
  if (!op || !op.getOpName())
    return success();
  StringRef name = *op.getOpName();
  if (!OperationName(name, op.getContext()).hasTrait<WithinLimits>())
    return emitError(op.getLoc(), "rule names '")
           << name << "'; expected a cel op";
  if (isa<pdl::RewriteOp>(op->getParentOp()) && op.getOperandValues().empty() &&
      name != ConstantOp::getOperationName())
    return emitError(op.getLoc(), "rule builds '")
           << name << "' without operands";
  return success();
}

namespace {

struct RewriteCounter : RewriterBase::Listener {
  void notifyPatternEnd(const Pattern &, LogicalResult status) override {
    count += succeeded(status);
  }
  int64_t count = 0;
};

/// Rules are compiled and applied one by one, so that an error can name its
/// own.
struct Rule {
  explicit Rule(pdl::PatternOp pattern)
      : name(pattern.getSymName().value_or("")), loc(pattern.getLoc()) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
    module->push_back(pattern.clone());
    compiled = RewritePatternSet(PDLPatternModule(std::move(module)));
  }
  InFlightDiagnostic fail() const {
    return emitError(loc, "rule '") << name << "' ";
  }

  StringRef name;
  Location loc;
  FrozenRewritePatternSet compiled;
};

struct Rules : cel::impl::RulesPassBase<Rules> {
  /// The whole option string is the path, so that it needs no quoting.
  LogicalResult
  initializeOptions(StringRef options,
                    function_ref<LogicalResult(const Twine &)> error) override {
    file = options;
    return file.empty() ? error("expected --cel-rules=FILE.pdll") : success();
  }

  void getDependentDialects(DialectRegistry &registry) const override {
    registry.insert<CelDialect>();
  }

  void runOnOperation() override {
    SmallVector<Rule> rules;
    if (failed(attachFile()) || failed(loadAttached(rules)) ||
        failed(apply(rules)))
      signalPassFailure();
  }

  /// In the gradient pipeline there is no file, only what is attached.
  LogicalResult attachFile() {
    ModuleOp module = getOperation();
    SmallVector<Attribute> texts;
    if (Attribute attached = module->getAttr(rulesAttrName)) {
      auto list = dyn_cast<ArrayAttr>(attached);
      if (!list || !llvm::all_of(list, llvm::IsaPred<StringAttr>))
        return module.emitError("cel.rules must be a list of strings of PDL");
      llvm::append_range(texts, list);
    }
    if (!file.empty() &&
        !texts.emplace_back(compileRules(file, UnknownLoc::get(&getContext()))))
      return failure();
    module->setAttr(rulesAttrName, ArrayAttr::get(&getContext(), texts));
    return success();
  }

  LogicalResult loadAttached(SmallVector<Rule> &rules) {
    for (StringRef text : getOperation()
                              ->getAttrOfType<ArrayAttr>(rulesAttrName)
                              .getAsValueRange<StringAttr>()) {
      OwningOpRef<ModuleOp> source =
          parseSourceString<ModuleOp>(text, &getContext(), rulesAttrName);
      auto check = [](Operation *step) { return WalkResult(checkStep(step)); };
      if (!source || source->walk(check).wasInterrupted())
        return failure();
      for (auto pattern : source->getOps<pdl::PatternOp>())
        rules.emplace_back(pattern);
    }
    return success();
  }

  /// Takes turns, so that each rule only ever sees verified IR.
  LogicalResult apply(ArrayRef<Rule> rules) {
    ModuleOp module = getOperation();
    OpPassManager builtIn(ModuleOp::getOperationName());
    builtIn.addPass(createCSEPass());
    builtIn.addPass(createCanonicalizerPass());
    builtIn.addPass(createCSEPass());
    int64_t budget = 0;
    module.walk([&](Operation *) { budget += rewritesPerOp; });

    RewriteCounter rewrites;
    GreedyRewriteConfig config;
    config.setListener(&rewrites).enableFolding(false).setMaxIterations(1);
    for (int round = 0;; ++round) {
      if (failed(runPipeline(builtIn, module)))
        return failure();
      int64_t settled = rewrites.count;
      for (const Rule &rule : rules) {
        int64_t before = rewrites.count;
        // The count tells whether the rule has settled.
        (void)applyPatternsGreedily(module, rule.compiled,
                                    config.setMaxNumRewrites(budget - before));
        if (rewrites.count == before)
          continue;
        if (failed(verify(module)))
          return rule.fail() << "built invalid IR";
        if (rewrites.count >= budget || round == maxRounds)
          return rule.fail() << "never settles; it still applies after "
                             << rewrites.count << " rewrites";
      }
      if (rewrites.count == settled)
        return success();
    }
  }

  std::string file;
};

} // namespace
