//===- SelectTarget.cpp - Fixes a program's machine and name --------------===//

#include "cel/Target/Passes.h"
#include "cel/Target/Program.h"
#include "cel/Target/Target.h"

#include "llvm/ADT/StringExtras.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SELECTTARGETPASS
#include "cel/Target/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

static constexpr size_t maxNameLength = 128;

LLVM::GlobalOp cel::findProgram(ModuleOp module) {
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (global.getName().ends_with(programSuffix) &&
        global.getLinkage() == LLVM::Linkage::External &&
        global.getInitializerBlock())
      return global;
  return {};
}

bool cel::isIdentifier(StringRef text) {
  return !text.empty() && !llvm::isDigit(text[0]) &&
         llvm::all_of(text,
                      [](char c) { return llvm::isAlnum(c) || c == '_'; });
}

static LogicalResult removeX86Intrinsics(ModuleOp module,
                                         const Target &target) {
  auto visit = [&](LLVM::CallIntrinsicOp call) -> WalkResult {
    // Only x86 exempts non-temporal stores from the order of a release.
    if (call.getIntrin() == "llvm.x86.sse.sfence")
      call.erase();
    else if (call.getIntrin().starts_with("llvm.x86."))
      return call.emitError() << call.getIntrin() << " does not exist on "
                              << target.triple.getArchName();
    return WalkResult::advance();
  };
  return failure(module.walk(visit).wasInterrupted());
}

static void markFunctions(ModuleOp module, const Target &target) {
  Builder b(module.getContext());
  SmallVector<StringAttr> features;
  for (const std::string &feature : target.features)
    features.push_back(b.getStringAttr(feature));
  std::string bits = std::to_string(target.vectorBits);
  for (auto function : module.getOps<LLVM::LLVMFuncOp>()) {
    function.setNoUnwind(true);
    if (function.isExternal()) {
      if (function.getMemoryEffects())
        function.setWillReturn(true);
      continue;
    }
    function.setTargetCpu(target.triple.isX86() ? "x86-64" : "generic");
    function.setTuneCpu(target.cpu);
    function.setTargetFeaturesAttr(
        features.empty()
            ? LLVM::TargetFeaturesAttr()
            : LLVM::TargetFeaturesAttr::get(b.getContext(), features));
    // Otherwise LLVM splits 512-bit vectors in two on most CPUs.
    function.setPreferVectorWidth(bits);
    function.setPassthroughAttr(
        b.getArrayAttr(b.getStrArrayAttr({"min-legal-vector-width", bits})));
    function.setFramePointerAttr(LLVM::FramePointerKindAttr::get(
        b.getContext(), LLVM::framePointerKind::FramePointerKind::All));
  }
}

static LogicalResult retarget(ModuleOp module, const Target &target) {
  if (!target.triple.isX86() && failed(removeX86Intrinsics(module, target)))
    return failure();
  selectVectorMath(module, target.machine.mathBits);
  markFunctions(module, target);

  Builder b(module.getContext());
  module->setAttr(LLVM::LLVMDialect::getTargetTripleAttrName(),
                  b.getStringAttr(target.triple.str()));
  module->setAttr(LLVM::LLVMDialect::getDataLayoutAttrName(),
                  b.getStringAttr(target.triple.computeDataLayout()));
  if (auto needs = module.lookupSymbol<LLVM::GlobalOp>("cel.cpu_features")) {
    std::string list = llvm::join(target.features, ",") + '\0';
    std::erase(list, '+');
    needs.setGlobalType(LLVM::LLVMArrayType::get(b.getI8Type(), list.size()));
    needs.setValueAttr(b.getStringAttr(list));
  }
  return success();
}

/// The program is the object's only symbol, so objects of different names link
/// together.
static LogicalResult nameProgram(ModuleOp module, StringRef name) {
  LLVM::GlobalOp program = findProgram(module);
  if (!program)
    return success();
  for (auto global : module.getOps<LLVM::GlobalOp>())
    if (global != program && global.getValue())
      global.setLinkage(LLVM::Linkage::Internal);
  std::string symbol = (name + programSuffix).str();
  if (name.empty() || symbol == program.getName())
    return success();
  if (Operation *clash = module.lookupSymbol(symbol))
    return clash->emitError() << "the name @" << symbol << " is reserved";
  program.setSymName(symbol);
  return success();
}

namespace {
struct SelectTarget : cel::impl::SelectTargetPassBase<SelectTarget> {
  using Base::Base;

  /// Runs before any pass of the pipeline does.
  LogicalResult initialize(MLIRContext *context) override {
    if (name.empty() || (isIdentifier(name) && name.size() <= maxNameLength))
      return success();
    return emitError(UnknownLoc::get(context))
           << "invalid name '" << StringRef(name).take_front(maxNameLength)
           << "'; expected a C identifier of at most " << maxNameLength
           << " characters";
  }

  LogicalResult run(ModuleOp module) {
    auto earlier = module->getAttrOfType<StringAttr>(
        LLVM::LLVMDialect::getTargetTripleAttrName());
    if (!earlier || !triple.empty() || !cpu.empty()) {
      llvm::Expected<Target> target = Target::forObject(
          earlier && triple.empty() ? earlier.getValue() : StringRef(triple),
          cpu);
      if (!target)
        return emitError(UnknownLoc::get(&getContext()),
                         toString(target.takeError()));
      if (failed(retarget(module, *target)))
        return failure();
    }
    return nameProgram(module, name);
  }

  void runOnOperation() override {
    if (failed(run(getOperation())))
      signalPassFailure();
  }
};
} // namespace
