//===- cel-translate.cpp - From the LLVM dialect to LLVM IR ---------------===//

#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"

namespace mlir {
// Its header would pull in every other translation.
void registerToLLVMIRTranslation();
} // namespace mlir

int main(int argc, char **argv) {
  mlir::registerToLLVMIRTranslation();
  return failed(mlir::mlirTranslateMain(argc, argv, "CEL translation driver"));
}
