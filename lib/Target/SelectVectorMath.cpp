//===- SelectVectorMath.cpp - Calls what the target's libmvec has ---------===//

#include "cel/Target/Machine.h"
#include "cel/Target/Passes.h"
#include "cel/Target/Program.h"
#include "cel/Target/VectorMath.h"

#include <numeric>

namespace mlir::cel {
#define GEN_PASS_DEF_SELECTVECTORMATHPASS
#include "cel/Target/Passes.h.inc"
} // namespace mlir::cel

using namespace mlir;
using namespace mlir::cel;

/// The functions that have vector forms from glibc 2.35 on, for f64.
static constexpr StringLiteral libmvec[] = {
    "acos", "acosh", "asin",  "asinh", "atan",  "atan2", "atanh",
    "cbrt", "cos",   "cosh",  "erf",   "erfc",  "exp",   "exp10",
    "exp2", "expm1", "hypot", "log",   "log10", "log1p", "log2",
    "pow",  "sin",   "sinh",  "tan",   "tanh"};

/// The type of all operands and of the result, if this declares a vector form.
static VectorType matchVectorFunction(LLVM::LLVMFuncOp function) {
  LLVM::LLVMFunctionType signature = function.getFunctionType();
  auto type = dyn_cast<VectorType>(signature.getReturnType());
  if (!function.isExternal() || !function.getName().starts_with("_ZGV") ||
      !type || !isa<Float32Type, Float64Type>(type.getElementType()) ||
      llvm::count(signature.getParams(), type) != signature.getNumParams())
    return nullptr;
  return type;
}

/// Declares the widest function of the target that `function` can be made of.
static LLVM::LLVMFuncOp declarePiece(LLVM::LLVMFuncOp function, VectorType type,
                                     int64_t vectorBits, SymbolTable &symbols) {
  StringRef scalar = function.getName().split("v_").second;
  Type piece = type.getElementType();
  int64_t unit = type.getElementTypeBitWidth();
  int64_t bits = std::gcd(type.getNumElements() * unit, vectorBits);
  std::string name = scalar.str();
  if (llvm::is_contained({128, 256, 512}, bits) && bits <= vectorBits &&
      llvm::is_contained(libmvec, scalar.drop_back(piece.isF32()))) {
    name =
        getVectorFunctionName(scalar, bits / unit, function.getNumArguments(),
                              StringRef("bde").substr(bits / 256, 1));
    piece = VectorType::get(bits / unit, piece);
  }
  if (auto known = symbols.lookup<LLVM::LLVMFuncOp>(name))
    return known;
  OpBuilder b(function.getContext());
  auto callee = LLVM::LLVMFuncOp::create(
      b, function.getLoc(), name,
      LLVM::LLVMFunctionType::get(
          piece, SmallVector<Type>(function.getNumArguments(), piece)));
  callee.setMemoryEffectsAttr(function.getMemoryEffectsAttr());
  symbols.insert(callee);
  return callee;
}

static void callInPieces(LLVM::CallOp call, LLVM::LLVMFuncOp callee) {
  ImplicitLocOpBuilder b(call.getLoc(), call);
  auto type = cast<VectorType>(call.getResult().getType());
  auto piece = dyn_cast<VectorType>(callee.getFunctionType().getReturnType());
  if (piece == type)
    return call.setCallee(callee.getName());
  int64_t lanes = piece ? piece.getNumElements() : 1;
  Value result = LLVM::PoisonOp::create(b, type);
  for (int64_t lane = 0; lane < type.getNumElements(); lane += lanes) {
    Value index =
        piece ? Value() : LLVM::ConstantOp::create(b, b.getI64Type(), lane);
    SmallVector<Value> operands;
    for (Value whole : call.getArgOperands())
      operands.push_back(
          index ? Value(LLVM::ExtractElementOp::create(b, whole, index))
                : LLVM::vector_extract::create(b, piece, whole, lane));
    Value part = LLVM::CallOp::create(b, callee, operands).getResult();
    result = index
                 ? Value(LLVM::InsertElementOp::create(b, result, part, index))
                 : LLVM::vector_insert::create(b, result, part, lane);
  }
  call.getResult().replaceAllUsesWith(result);
  call.erase();
}

void cel::selectVectorMath(ModuleOp module, int64_t vectorBits) {
  // Upstream's tools could not parse the attribute.
  if (auto machine = dyn_cast_if_present<target::MachineAttr>(
          module->removeAttr(target::machineAttrName)))
    vectorBits = std::min(vectorBits, machine.getMathBits());
  SymbolTable symbols(module);
  DenseMap<StringRef, LLVM::LLVMFuncOp> pieces;
  for (auto function : llvm::to_vector(module.getOps<LLVM::LLVMFuncOp>()))
    if (VectorType type = matchVectorFunction(function))
      if (auto piece = declarePiece(function, type, vectorBits, symbols);
          piece != function)
        pieces[function.getName()] = piece;
  if (pieces.empty())
    return;
  module.walk([&](LLVM::CallOp call) {
    if (auto piece = pieces.lookup(call.getCallee().value_or("")))
      callInPieces(call, piece);
  });
  for (StringRef name : pieces.keys())
    symbols.erase(symbols.lookup(name));
}

namespace {
struct SelectVectorMath
    : cel::impl::SelectVectorMathPassBase<SelectVectorMath> {
  using Base::Base;
  void runOnOperation() override {
    // With no call to change, the module need not be verified again.
    if (llvm::none_of(getOperation().getOps<LLVM::LLVMFuncOp>(),
                      matchVectorFunction))
      markAllAnalysesPreserved();
    selectVectorMath(getOperation(), vectorBits);
  }
};
} // namespace
