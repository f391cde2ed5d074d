//===- CelPointwiseOps.td - Elementwise mathematics --------*- tablegen -*-===//

#ifndef CEL_DIALECT_CEL_IR_CELPOINTWISEOPS_TD
#define CEL_DIALECT_CEL_IR_CELPOINTWISEOPS_TD

include "cel/Dialect/Cel/IR/CelBase.td"

class Cel_PointwiseOp<string mnemonic, string text, list<Trait> traits = []>
    : Cel_Op<mnemonic,
             !listconcat([Cel_Pointwise, SameOperandsAndResultShape], traits)> {
  let summary = text;
}

class Cel_UnaryOp<string mnemonic, string text, Type kind,
                  list<Trait> traits = [Cel_Differentiable]>
    : Cel_PointwiseOp<mnemonic, text,
                      !listconcat([SameOperandsAndResultType], traits)> {
  let arguments = (ins kind:$input);
  let results = (outs kind:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Cel_BinaryOp<string mnemonic, string text, Type kind,
                   list<Trait> traits = [Cel_Differentiable]>
    : Cel_PointwiseOp<mnemonic, text,
                      !listconcat([SameOperandsAndResultType], traits)> {
  let arguments = (ins kind:$lhs, kind:$rhs);
  let results = (outs kind:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

class Cel_ToRealOp<string mnemonic, string text, Type kind,
                   Trait derivative = Cel_Differentiable>
    : Cel_PointwiseOp<mnemonic, text, [derivative,
        TypesMatchWith<"result is the real type of the input", "input",
                       "result", "::mlir::cel::getRealType($_self)">]> {
  let arguments = (ins kind:$input);
  let results = (outs Cel_RealField:$result);
  let assemblyFormat = "$input attr-dict `:` type($input)";
}

class Cel_MaskMatches<string mask, string other>
    : TypesMatchWith<mask # " is a mask shaped like " # other, other, mask,
                     "::mlir::cel::getMaskType($_self)">;

def Cel_NegOp : Cel_UnaryOp<"neg", "`-x`", Cel_NumericField, [Cel_Linear]>;
def Cel_ConjOp : Cel_UnaryOp<"conj", "Complex conjugate", Cel_ComplexField,
                             [Cel_Linear]>;
def Cel_SignOp : Cel_UnaryOp<"sign", "`x / |x|`, and 0 at 0", Cel_NumericField>;
def Cel_ExpOp : Cel_UnaryOp<"exp", "Exponential", Cel_NumericField>;
def Cel_LogOp : Cel_UnaryOp<"log", "Natural logarithm", Cel_NumericField>;
def Cel_SqrtOp : Cel_UnaryOp<"sqrt", "Principal square root", Cel_NumericField>;
def Cel_SinOp : Cel_UnaryOp<"sin", "Sine", Cel_NumericField>;
def Cel_CosOp : Cel_UnaryOp<"cos", "Cosine", Cel_NumericField>;
def Cel_SinhOp : Cel_UnaryOp<"sinh", "Hyperbolic sine", Cel_NumericField>;
def Cel_CoshOp : Cel_UnaryOp<"cosh", "Hyperbolic cosine", Cel_NumericField>;
def Cel_TanOp : Cel_UnaryOp<"tan", "Tangent", Cel_RealField>;
def Cel_TanhOp : Cel_UnaryOp<"tanh", "Hyperbolic tangent", Cel_RealField>;
def Cel_AsinOp : Cel_UnaryOp<"asin", "Inverse sine", Cel_RealField>;
def Cel_AcosOp : Cel_UnaryOp<"acos", "Inverse cosine", Cel_RealField>;
def Cel_AtanOp : Cel_UnaryOp<"atan", "Inverse tangent", Cel_RealField>;
def Cel_AsinhOp : Cel_UnaryOp<"asinh", "Inverse of `sinh`", Cel_RealField>;
def Cel_AcoshOp : Cel_UnaryOp<"acosh", "Inverse of `cosh`", Cel_RealField>;
def Cel_AtanhOp : Cel_UnaryOp<"atanh", "Inverse of `tanh`", Cel_RealField>;
def Cel_Log1pOp : Cel_UnaryOp<"log1p", "`log(1 + x)`", Cel_RealField>;
def Cel_Log2Op : Cel_UnaryOp<"log2", "Logarithm to base 2", Cel_RealField>;
def Cel_Log10Op : Cel_UnaryOp<"log10", "Logarithm to base 10", Cel_RealField>;
def Cel_CbrtOp : Cel_UnaryOp<"cbrt", "Cube root", Cel_RealField>;
def Cel_Expm1Op : Cel_UnaryOp<"expm1", "`exp(x) - 1`", Cel_RealField>;
def Cel_FloorOp : Cel_UnaryOp<"floor", "Rounds down", Cel_RealField>;
def Cel_NotOp : Cel_UnaryOp<"not", "Logical negation", Cel_Mask, []>;

def Cel_AddOp : Cel_BinaryOp<"add", "`a + b`", Cel_NumericField,
    [Commutative, Cel_Differentiable, Cel_Linear]>;
def Cel_SubOp : Cel_BinaryOp<"sub", "`a - b`", Cel_NumericField,
    [Cel_Differentiable, Cel_Linear]>;
def Cel_MulOp : Cel_BinaryOp<"mul", "`a * b`", Cel_NumericField,
    [Commutative, Cel_Differentiable, Cel_Linear, Cel_Product]>;
def Cel_DivOp : Cel_BinaryOp<"div", "`a / b`", Cel_NumericField>;
def Cel_PowOp : Cel_BinaryOp<"pow", "`a` to the power `b`", Cel_NumericField>;
def Cel_Atan2Op : Cel_BinaryOp<"atan2", "Angle of `b + i a`", Cel_RealField>;
def Cel_FmodOp : Cel_BinaryOp<"fmod",
    "The exact remainder of `a / b`, with the sign of `a`", Cel_RealField>;
def Cel_MaximumOp : Cel_BinaryOp<"maximum", "Larger value; NaN propagates",
    Cel_RealField, [Commutative, Cel_Differentiable]>;
def Cel_MinimumOp : Cel_BinaryOp<"minimum", "Smaller value; NaN propagates",
    Cel_RealField, [Commutative, Cel_Differentiable]>;
def Cel_AndOp : Cel_BinaryOp<"and", "Logical and", Cel_Mask, [Commutative]>;
def Cel_OrOp : Cel_BinaryOp<"or", "Logical or", Cel_Mask, [Commutative]>;
def Cel_StrongMulOp
    : Cel_BinaryOp<"strong_mul",
                   "`a * b`, but 0 where either is 0, even against NaN",
                   Cel_NumericField,
                   [Commutative, Cel_Differentiable, Cel_Linear, Cel_Product]>;

def Cel_RealOp
    : Cel_ToRealOp<"real", "Real part", Cel_ComplexField, Cel_Linear>;
def Cel_ImagOp
    : Cel_ToRealOp<"imag", "Imaginary part", Cel_ComplexField, Cel_Linear>;
def Cel_AbsOp : Cel_ToRealOp<"abs", "Magnitude", Cel_NumericField>;
def Cel_AngleOp : Cel_ToRealOp<"angle", "Phase in radians", Cel_ComplexField>;

def Cel_ComplexOp : Cel_PointwiseOp<"complex", "`re + i im`", [Cel_Linear,
    AllTypesMatch<["re", "im"]>,
    TypesMatchWith<"result is the complex type of the parts", "re", "result",
                   "::mlir::cel::getComplexType($_self)">]> {
  let arguments = (ins Cel_RealField:$re, Cel_RealField:$im);
  let results = (outs Cel_ComplexField:$result);
  let assemblyFormat = "$re `,` $im attr-dict `:` type($re)";
}

def Cel_ConvertOp
    : Cel_PointwiseOp<"convert", "Change of element type", [Cel_Linear]> {
  let description = [{
    Changes the precision, embeds a real field in the complex numbers, or turns
    a mask into zeros and ones.

    - (C1) A complex input has a complex result; `cel.real` drops a part.
  }];
  let arguments = (ins Cel_Field:$input);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Cel_ToPositionOp
    : Cel_PointwiseOp<"to_position", "Rounds a real number towards zero"> {
  let description = [{
    A number that is not above -1, is NaN, or does not fit the result gives -1,
    which lies outside every axis.
  }];
  let arguments = (ins Cel_RealField:$input);
  let results = (outs Cel_Positions:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
}

def Cel_CompareOp : Cel_PointwiseOp<"compare", "Comparison, as in NumPy", [
    AllTypesMatch<["lhs", "rhs"]>, Cel_MaskMatches<"result", "lhs">]> {
  let arguments = (ins Cel_Predicate:$predicate, Cel_RealField:$lhs,
                       Cel_RealField:$rhs);
  let results = (outs Cel_Mask:$result);
  let assemblyFormat = "$predicate $lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Cel_WhereOp : Cel_PointwiseOp<"where", "`mask ? a : b`", [Cel_Differentiable,
    AllTypesMatch<["lhs", "rhs", "result"]>, Cel_MaskMatches<"mask", "lhs">]> {
  let arguments = (ins Cel_Mask:$mask, Cel_Field:$lhs, Cel_Field:$rhs);
  let results = (outs Cel_Field:$result);
  let assemblyFormat = "$mask `,` $lhs `,` $rhs attr-dict `:` type($lhs)";
}

def Cel_ProjectOp : Cel_PointwiseOp<"project", "`mask ? x : 0`", [Cel_Linear,
    AllTypesMatch<["input", "result"]>, Cel_MaskMatches<"mask", "input">]> {
  let description = [{
    A select, not a product, so NaN outside the mask is dropped. It is its own
    adjoint.
  }];
  let arguments = (ins Cel_Mask:$mask, Cel_NumericField:$input);
  let results = (outs Cel_NumericField:$result);
  let assemblyFormat = "$mask `,` $input attr-dict `:` type($input)";
}

#endif // CEL_DIALECT_CEL_IR_CELPOINTWISEOPS_TD
