//===- cel-opt.cpp - Runs CEL's passes on MLIR text -----------------------===//

#include "cel/Pipelines/Pipeline.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"

int main(int argc, char **argv) {
  mlir::DialectRegistry registry;
  mlir::cel::registerDialects(registry);
  mlir::cel::registerPasses();
  return mlir::asMainReturnCode(
      mlir::MlirOptMain(argc, argv, "CEL optimizer driver\n", registry));
}
