//===- Machine.cpp - The machine that code is planned for -----------------===//

#include "cel/Target/Machine.h"
#include "cel/Target/Passes.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::cel {
#define GEN_PASS_DEF_SETTARGETPASS
#include "cel/Target/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::target;

#include "cel/Target/MachineDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "cel/Target/MachineAttrs.cpp.inc"

void TargetDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "cel/Target/MachineAttrs.cpp.inc"
      >();
}

LogicalResult
TargetDialect::verifyOperationAttribute(Operation *op,
                                        NamedAttribute attribute) {
  if (attribute.getName() == machineAttrName && isa<ModuleOp>(op) &&
      isa<MachineAttr>(attribute.getValue()))
    return success();
  return emitError(op->getLoc())
         << "unexpected attribute '" << attribute.getName().getValue()
         << "'; expected target.machine = #target.machine<...>, on a module";
}

static LogicalResult verifyRange(function_ref<InFlightDiagnostic()> emitError,
                                 StringRef name, int64_t value, int64_t least,
                                 int64_t most) {
  if (value >= least && value <= most)
    return success();
  return emitError() << name << " is " << value << "; expected " << least
                     << " to " << most;
}

LogicalResult CostsAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                int64_t divide, int64_t magnitude,
                                int64_t function, int64_t gather,
                                int64_t shuffle, int64_t transpose,
                                int64_t store, int64_t spill) {
  for (int64_t cost :
       {divide, magnitude, function, gather, shuffle, transpose, store, spill})
    if (failed(verifyRange(emitError, "a cost", cost, 0, 1 << 20)))
      return failure();
  return success();
}

LogicalResult MachineAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                  int64_t vectorBits, int64_t vectorRegisters,
                                  int64_t mathBits, int64_t cacheBytes,
                                  int64_t sharedCacheBytes, int64_t lineBytes,
                                  int64_t scale, int64_t blockBytes,
                                  CostsAttr) {
  constexpr int64_t most = int64_t{1} << 40;
  if (!llvm::is_contained({128, 256, 512}, vectorBits))
    return emitError() << "vector_bits is " << vectorBits
                       << "; expected 128, 256 or 512";
  if (!llvm::is_contained({0, 128, 256, 512}, mathBits))
    return emitError() << "math_bits is " << mathBits
                       << "; expected 0, 128, 256 or 512";
  if (!llvm::is_contained({32, 64, 128, 256}, lineBytes))
    return emitError() << "line_bytes is " << lineBytes
                       << "; expected 32, 64, 128 or 256";
  if (blockBytes != 0 && failed(verifyRange(emitError, "block_bytes",
                                            blockBytes, 8 << 10, 1 << 20)))
    return failure();
  return success(
      succeeded(verifyRange(emitError, "vector_registers", vectorRegisters, 8,
                            256)) &&
      succeeded(verifyRange(emitError, "cache_bytes", cacheBytes, 1, most)) &&
      succeeded(verifyRange(emitError, "shared_cache_bytes", sharedCacheBytes,
                            1, most)) &&
      succeeded(verifyRange(emitError, "scale", scale, 1, most)));
}

CostsAttr target::getDefaultCosts(MLIRContext *context) {
  return CostsAttr::get(context, /*divide=*/12, /*magnitude=*/20,
                        /*function=*/40, /*gather=*/24, /*shuffle=*/4,
                        /*transpose=*/32, /*store=*/3, /*spill=*/8);
}

/// A thread loads from anywhere at one price, and memory is slow beside it.
static CostsAttr getDeviceCosts(MLIRContext *context) {
  return CostsAttr::get(context, /*divide=*/10, /*magnitude=*/16,
                        /*function=*/30, /*gather=*/8, /*shuffle=*/0,
                        /*transpose=*/0, /*store=*/20, /*spill=*/40);
}

static MachineAttr createMachine(const cel::SetTargetPassOptions &options,
                                 Location loc) {
  constexpr int64_t lineBytes = 64;
  return MachineAttr::getChecked(
      [&] { return emitError(loc); }, loc.getContext(), options.vectorBits,
      options.vectorRegisters, options.mathBits, options.cacheBytes,
      options.sharedCacheBytes, lineBytes, options.scale, options.blockBytes,
      options.blockBytes ? getDeviceCosts(loc.getContext())
                         : getDefaultCosts(loc.getContext()));
}

MachineAttr target::getMachine(Operation *op) {
  for (Operation *outer = op; outer; outer = outer->getParentOp())
    if (isa<ModuleOp>(outer))
      if (auto machine = outer->getAttrOfType<MachineAttr>(machineAttrName))
        return machine;
  return createMachine({}, op->getLoc());
}

namespace {
struct SetTarget : mlir::cel::impl::SetTargetPassBase<SetTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (module->hasAttr(machineAttrName))
      return;
    MachineAttr machine =
        createMachine({vectorBits, vectorRegisters, mathBits, cacheBytes,
                       sharedCacheBytes, scale, blockBytes},
                      module.getLoc());
    if (!machine)
      return signalPassFailure();
    module->setAttr(machineAttrName, machine);
  }
};
} // namespace
