//===- Passes.td - Passes over field expressions -----------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD
#define CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD

include "mlir/Pass/PassBase.td"

#endif // CEL_DIALECT_CEL_TRANSFORMS_PASSES_TD
