//===- Plugin.cpp - CEL's dialects and passes, for stock mlir-opt ---------===//

#include "cel/Pipelines/Pipeline.h"
#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

#include <mutex>

/// Either option brings the passes, and both may be given.
static void registerPassesOnce() {
  static std::once_flag once;
  std::call_once(once, mlir::cel::registerPasses);
}

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "CEL", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            mlir::cel::registerDialects(*registry);
            registerPassesOnce();
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "CEL", LLVM_VERSION_STRING,
          registerPassesOnce};
}
