//===- cel-translate.cpp - mlir-translate, with objects and C headers -----===//

#include "cel/Export/Export.h"
#include "mlir/InitAllTranslations.h"
#include "mlir/Tools/mlir-translate/MlirTranslateMain.h"

int main(int argc, char **argv) {
  mlir::registerAllTranslations();
  mlir::cel::registerTranslations();
  return failed(mlir::mlirTranslateMain(argc, argv, "CEL translation driver"));
}
