//===- CelInterfaces.td - Derivatives, adjoints and axes ---*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELINTERFACES_TD
#define CEL_DIALECT_CEL_IR_CELINTERFACES_TD

include "mlir/IR/OpBase.td"

def Cel_DifferentiableOpInterface : OpInterface<"DifferentiableOpInterface"> {
  let cppNamespace = "::mlir::cel";
  let description = [{
    An op with a rule for its exterior derivative. A linear op that has none is
    its own derivative.
  }];
  let methods = [InterfaceMethod<[{
      Builds the result's differential, from linear ops, out of the operands'.
      Null stands for zero; at least one operand's is not null.
    }], "::mlir::Value", "buildDifferential",
    (ins "::mlir::OpBuilder &":$builder,
         "::llvm::ArrayRef<::mlir::Value>":$differentials)>];
}

def Cel_LinearOpInterface : OpInterface<"LinearOpInterface"> {
  let cppNamespace = "::mlir::cel";
  let description = [{
    An op that is linear over the reals in its numeric operands: in all of them
    together or, if it is a product, in each while the other is fixed.
  }];
  let methods = [InterfaceMethod<[{
      Builds `g` such that `dot(x, g) = dot(A x, cotangent)`, where `A` is what
      the op does to operand `index`.
    }], "::mlir::Value", "buildAdjoint",
    (ins "::mlir::OpBuilder &":$builder, "unsigned":$index,
         "::mlir::Value":$cotangent)>];
}

def Cel_AxisOpInterface : OpInterface<"AxisOpInterface"> {
  let cppNamespace = "::mlir::cel";
  let description = [{
    An op that says how it uses each axis. Fusion, halos, guards, storage and
    sharding read nothing else. A pointwise op needs no rule of its own.
  }];
  let methods = [InterfaceMethod<"See Axes.h.", "::mlir::cel::AxisRule",
                                 "getAxisRule">];
}

def Cel_Axes : DeclareOpInterfaceMethods<Cel_AxisOpInterface>;
def Cel_Differentiable
    : DeclareOpInterfaceMethods<Cel_DifferentiableOpInterface>;
def Cel_Linear : DeclareOpInterfaceMethods<Cel_LinearOpInterface>;

#endif // CEL_DIALECT_CEL_IR_CELINTERFACES_TD
