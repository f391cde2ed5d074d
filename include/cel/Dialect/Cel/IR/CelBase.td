//===- CelBase.td - The cel dialect, its types and enums ---*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELBASE_TD
#define CEL_DIALECT_CEL_IR_CELBASE_TD

include "cel/Dialect/Cel/IR/CelInterfaces.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Cel_Dialect : Dialect {
  let name = "cel";
  let cppNamespace = "::mlir::cel";
  let summary = "Expressions over real and complex fields";
  let description = [{
    A field is a statically shaped tensor in C order; a scalar has rank 0.
    Broadcasts and conversions are explicit, so each has an adjoint of its own.
    A field of `i32` or `i64` holds positions, for `cel.take` and
    `cel.scatter_add`.

    A model is a `func.func` whose arguments each carry `cel.variable = "name"`
    or `cel.parameter = "name"`. A boolean parameter may promise how many of its
    elements are true with `cel.count`, and then which with `cel.positions`: their
    increasing indices in C order, as an `array<i64>`. A function with the unit
    attribute `cel.objective` returns one real scalar, and compiles to that value
    in f64 followed by one gradient for each variable.
  }];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let dependentDialects = ["::mlir::pdl::PDLDialect",
                           "::mlir::pdl_interp::PDLInterpDialect"];
  let hasCanonicalizer = 1;
  let extraClassDeclaration = [{
  private:
    /// The PDLL rules, compiled once for each context.
    mutable std::shared_ptr<FrozenRewritePatternSet> rules;
  }];
}

// No field is empty or beyond the limits on rank and size.
def Cel_WithinLimits : NativeOpTrait<"WithinLimits"> {
  let cppNamespace = "::mlir::cel";
}

class Cel_Op<string mnemonic, list<Trait> traits = []>
    : Op<Cel_Dialect, mnemonic, !listconcat([Pure, Cel_WithinLimits], traits)>;

def Cel_RealField : StaticShapeTensorOf<[F32, F64]>;
def Cel_ComplexField : StaticShapeTensorOf<[Complex<F32>, Complex<F64>]>;
def Cel_NumericField
    : StaticShapeTensorOf<[F32, F64, Complex<F32>, Complex<F64>]>;
def Cel_Mask : StaticShapeTensorOf<[I1]>;
def Cel_Field
    : StaticShapeTensorOf<[I1, F32, F64, Complex<F32>, Complex<F64>]>;
def Cel_Positions : StaticShapeTensorOf<[I32, I64]>;
def Cel_AnyField : StaticShapeTensorOf<[I1, I32, I64, F32, F64, Complex<F32>,
                                        Complex<F64>]>;

// Each result element depends only on the operand elements at its position.
def Cel_Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = "::mlir::cel";
}

// The result is the sum, over the taps and the reductions of the op's axis rule,
// of the product of its operands. The emitter needs no more than that.
def Cel_SumOfTaps : NativeOpTrait<"SumOfTaps"> {
  let cppNamespace = "::mlir::cel";
}

// Each result element is one element of the input, or zero.
def Cel_ViewTrait : NativeOpTrait<"View"> {
  let cppNamespace = "::mlir::cel";
}
def Cel_View : TraitList<[Cel_ViewTrait, Cel_SumOfTaps]>;

// Linear in each of two operands while the other is fixed.
def Cel_Product : NativeOpTrait<"Product"> {
  let cppNamespace = "::mlir::cel";
}

def Cel_Predicate : I32EnumAttr<"Predicate", "comparison", [
    I32EnumAttrCase<"eq", 0>, I32EnumAttrCase<"ne", 1>,
    I32EnumAttrCase<"lt", 2>, I32EnumAttrCase<"le", 3>,
    I32EnumAttrCase<"gt", 4>, I32EnumAttrCase<"ge", 5>]> {
  let cppNamespace = "::mlir::cel";
}

def Cel_ConvolutionMethod : I32EnumAttr<"ConvolutionMethod", "method", [
    I32EnumAttrCase<"direct", 0>, I32EnumAttrCase<"fourier", 1>]> {
  let cppNamespace = "::mlir::cel";
}

#endif // CEL_DIALECT_CEL_IR_CELBASE_TD
