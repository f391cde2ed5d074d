//===- Bitcode.cpp - Embeds the device's functions ------------------------===//

#include "cel/Target/DeviceMath.h"

llvm::StringRef mlir::cel::getDeviceMathBitcode() {
  static constexpr char bytes[] = {
#include "cel/Target/DeviceMath.inc"
  };
  return {bytes, sizeof(bytes)};
}
