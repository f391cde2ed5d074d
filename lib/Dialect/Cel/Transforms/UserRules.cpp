//===- UserRules.cpp - Canonicalization with an expert's own rules --------===//

#include "cel/Dialect/Cel/IR/Rules.h"
#include "cel/Dialect/Cel/IR/Term.h"
#include "cel/Dialect/Cel/Transforms/Passes.h"
#include "mlir/AsmParser/AsmParser.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

#include <dlfcn.h>

namespace mlir::cel {
#define GEN_PASS_DEF_RULESPASS
#include "cel/Dialect/Cel/Transforms/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static constexpr int maxRounds = 32;
static constexpr int64_t rewritesPerOp = 64;

/// An installed package may not be where it was built.
static llvm::ErrorOr<std::string> findCompiler() {
  // A wheel has a copy beside the file that holds this code.
  if (Dl_info self; dladdr(reinterpret_cast<void *>(findCompiler), &self)) {
    SmallString<128> beside = llvm::sys::path::parent_path(self.dli_fname);
    llvm::sys::path::append(beside, "mlir-pdll");
    if (llvm::sys::path::is_absolute(beside) &&
        llvm::sys::fs::can_execute(beside))
      return std::string(beside);
  }
  if (llvm::sys::fs::can_execute(CEL_PDLL))
    return CEL_PDLL;
  auto versioned = llvm::sys::findProgramByName(
      "mlir-pdll-" + std::to_string(LLVM_VERSION_MAJOR));
  return versioned ? versioned : llvm::sys::findProgramByName("mlir-pdll");
}

/// The last rule that starts on or before the line where `report` places its
/// first error, if there is one.
static std::string findRuleAtFault(StringRef file, StringRef report) {
  auto source = llvm::MemoryBuffer::getFile(file);
  unsigned last = 0;
  if (!source ||
      report.split((file + ":").str()).second.consumeInteger(10, last))
    return "";
  llvm::Regex start("^[[:space:]]*Pattern[[:space:]]+([[:alnum:]_]+)");
  std::string name;
  SmallVector<StringRef, 2> groups;
  for (StringRef line : llvm::split((*source)->getBuffer(), '\n')) {
    if (last-- == 0)
      break;
    if (start.match(line, &groups))
      name = groups[1] == "with" ? "" : groups[1].str();
  }
  return name;
}

/// The PDL, as text, of the PDLL in `file`.
static StringAttr compileRules(StringRef file, Location loc) {
  llvm::ErrorOr<std::string> compiler = findCompiler();
  if (!compiler) {
    emitError(loc, "rules need the program mlir-pdll, which is not on PATH; "
                   "install Debian's mlir-22-tools or conda-forge's mlir");
    return {};
  }
  SmallString<128> output;
  if (std::error_code error =
          llvm::sys::fs::createTemporaryFile("cel-rules", "mlir", output)) {
    emitError(loc, "cannot create a temporary file: ") << error.message();
    return {};
  }
  llvm::FileRemover remover(output);
  // The file holds the diagnostics until, on success, the PDL replaces them.
  std::string problem;
  StringRef folder = llvm::sys::path::has_parent_path(file)
                         ? llvm::sys::path::parent_path(file)
                         : ".";
  int status = llvm::sys::ExecuteAndWait(
      *compiler,
      {"mlir-pdll", "-x=mlir", "-I", folder, "-o", output, "--", file},
      std::nullopt, {StringRef(), output.str(), output.str()}, 0, 0, &problem);
  auto text = llvm::MemoryBuffer::getFile(output);
  if (status != 0 || !text) {
    StringRef report = text ? (*text)->getBuffer().rtrim() : "";
    std::string rule = findRuleAtFault(file, report);
    emitError(loc, "cannot compile the rules in '")
        << file << "'" << (rule.empty() ? "" : ", at rule '" + rule + "'")
        << ": " << problem << report;
    return {};
  }
  return StringAttr::get(loc.getContext(), (*text)->getBuffer());
}

static bool isFieldTest(Operation *step) {
  auto test = dyn_cast<pdl::ApplyNativeConstraintOp>(step);
  return test && getFieldTest(test.getName()) && test->getNumResults() == 0 &&
         test->getNumOperands() == 1 &&
         isa<pdl::ValueType>(test->getOperand(0).getType());
}

/// Refuses what PDL's interpreter would take on trust.
static LogicalResult checkStep(Operation *step) {
  auto refuse = [&] {
    return emitError(step->getLoc(), "in '")
           << step->getParentOfType<pdl::PatternOp>().getSymName().value_or("")
           << "', the rule ";
  };
  if (isa<pdl::ApplyNativeConstraintOp, pdl::ApplyNativeRewriteOp>(step) &&
      !isFieldTest(step))
    return refuse() << "calls native code; expected only PDLL and CEL's "
                       "constraints on one value";
  if (isa<pdl::EraseOp>(step))
    return refuse() << "erases an op; expected `replace`";
  if (auto replace = dyn_cast<pdl::ReplaceOp>(step))
    if (replace.getReplValues().size() > 1)
      return refuse() << "gives several values; expected one";
  auto op = dyn_cast<pdl::OperationOp>(step);
  if (!op || !op.getOpName())
    return success();
  StringRef name = *op.getOpName();
  if (!OperationName(name, op.getContext()).hasTrait<WithinLimits>())
    return refuse() << "names '" << name << "'; expected a cel op";
  if (isa<pdl::RewriteOp>(op->getParentOp()) && op.getOperandValues().empty() &&
      name != ConstantOp::getOperationName())
    return refuse() << "builds '" << name << "' without operands";
  return success();
}

namespace {

/// Also gives new ops the location of the op that they replace, as PDL's fused
/// locations grow without bound along a chain.
struct RewriteCounter : RewriterBase::Listener {
  void notifyPatternBegin(const Pattern &, Operation *op) override {
    loc = op->getLoc();
  }
  void notifyOperationInserted(Operation *op, OpBuilder::InsertPoint) override {
    op->setLoc(loc.value_or(op->getLoc()));
  }
  void notifyPatternEnd(const Pattern &, LogicalResult status) override {
    count += succeeded(status);
  }
  int64_t count = 0;
  std::optional<Location> loc;
};

/// Rules are compiled and applied one by one, so that an error can name its
/// own.
struct Rule {
  explicit Rule(pdl::PatternOp pattern)
      : name(pattern.getSymName().value_or("")), loc(pattern.getLoc()) {
    OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
    module->push_back(pattern.clone());
    PDLPatternModule pdl(std::move(module));
    pattern.walk([&](pdl::ApplyNativeConstraintOp step) {
      pdl.registerConstraintFunction(
          step.getName(),
          [test = getFieldTest(step.getName())](PatternRewriter &, Value x) {
            return success(isField(x.getType()) && test(x));
          });
    });
    compiled = RewritePatternSet(std::move(pdl));
  }
  InFlightDiagnostic fail() const {
    return emitError(loc, "rule '") << name << "' ";
  }

  StringRef name;
  Location loc;
  FrozenRewritePatternSet compiled;
};

/// The verifier's complaint becomes a note on an error that names the rule.
LogicalResult verifyAfter(const Rule &rule, ModuleOp module) {
  std::string complaint;
  Location where = rule.loc;
  {
    ScopedDiagnosticHandler handler(module.getContext(),
                                    [&](Diagnostic &found) {
                                      complaint = found.str();
                                      where = found.getLocation();
                                    });
    if (succeeded(verify(module)))
      return success();
  }
  InFlightDiagnostic error = rule.fail() << "built invalid IR";
  error.attachNote(where) << complaint;
  return error;
}

struct Rules : cel::impl::RulesPassBase<Rules> {
  /// The whole option string is the path, so that it needs no quoting. Inside a
  /// pipeline, where braces mean something, it may be a string literal.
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
    if (!file.empty()) {
      auto path = file[0] == '"' ? dyn_cast_if_present<StringAttr>(
                                       parseAttribute(file, &getContext()))
                                 : StringAttr::get(&getContext(), file);
      if (!path || !texts.emplace_back(
                       compileRules(path, UnknownLoc::get(&getContext()))))
        return failure();
    }
    module->setAttr(rulesAttrName, ArrayAttr::get(&getContext(), texts));
    return success();
  }

  LogicalResult loadAttached(SmallVector<Rule> &rules) {
    for (StringRef text : getOperation()
                              ->getAttrOfType<ArrayAttr>(rulesAttrName)
                              .getAsValueRange<StringAttr>()) {
      OwningOpRef<ModuleOp> source =
          parseSourceString<ModuleOp>(text, &getContext(), rulesAttrName);
      if (!source)
        return failure();
      auto check = [](Operation *step) { return WalkResult(checkStep(step)); };
      for (auto pattern : source->getOps<pdl::PatternOp>()) {
        if (pattern.walk(check).wasInterrupted())
          return failure();
        rules.emplace_back(pattern);
      }
    }
    return success();
  }

  /// Takes turns, so that each rule only ever sees verified IR. The user's
  /// rules go first, and so also see what the built-in ones would rewrite.
  LogicalResult apply(ArrayRef<Rule> rules) {
    ModuleOp module = getOperation();
    OpPassManager share(ModuleOp::getOperationName());
    share.addPass(createCSEPass());
    OpPassManager builtIn = share;
    builtIn.addPass(createCanonicalizerPass());
    builtIn.addPass(createCSEPass());
    int64_t budget = 0;
    module.walk([&](Operation *) { budget += rewritesPerOp; });

    RewriteCounter rewrites;
    GreedyRewriteConfig config;
    config.setListener(&rewrites).enableFolding(false).setMaxIterations(1);
    SmallVector<int> lastRounds(rules.size(), -2);
    for (int round = 0;; ++round) {
      if (failed(runPipeline(round ? builtIn : share, module)))
        return failure();
      int64_t settled = rewrites.count;
      for (auto [rule, lastRound] : llvm::zip(rules, lastRounds)) {
        int64_t before = rewrites.count;
        // The count tells whether the rule has settled.
        (void)applyPatternsGreedily(module, rule.compiled,
                                    config.setMaxNumRewrites(budget - before));
        if (rewrites.count == before)
          continue;
        lastRound = round;
        if (failed(verifyAfter(rule, module)))
          return failure();
        if (rewrites.count < budget && round < maxRounds)
          continue;
        InFlightDiagnostic error = rule.fail();
        error << "never settles; it still applies after " << rewrites.count
              << " rewrites";
        for (auto [other, otherRound] : llvm::zip(rules, lastRounds))
          if (&other != &rule && round > 0 && otherRound >= round - 1)
            error.attachNote(other.loc)
                << "it takes turns with rule '" << other.name << "'";
        return error;
      }
      if (round > 0 && rewrites.count == settled)
        return success();
    }
  }

  std::string file;
};

} // namespace
