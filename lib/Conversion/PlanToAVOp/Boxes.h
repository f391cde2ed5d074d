//===- Boxes.h - The bytes that an AVOp declares ----------------*- C++ -*-===//

#ifndef CEL_LIB_CONVERSION_PLANTOAVOP_BOXES_H
#define CEL_LIB_CONVERSION_PLANTOAVOP_BOXES_H

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Plan/Analysis/Layout.h"

namespace mlir::plan {

/// The bytes of `buffer` that hold a span of each axis.
avop::BoxAttr getBox(const Layout &layout, avop::Mode mode,
                     FlatSymbolRefAttr buffer, ArrayRef<Span> spans);

} // namespace mlir::plan

#endif // CEL_LIB_CONVERSION_PLANTOAVOP_BOXES_H
