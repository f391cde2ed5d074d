// Uses the installed compiler through both its C++ and its C interface.

#include "cel-c/Compiler.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/IR/Cel.h"

int main() {
  mlir::cel::Session session;
  auto module = session.parse(R"(
    func.func @f(%x: tensor<8xcomplex<f32>>) -> tensor<8xcomplex<f32>> {
      %y = cel.ft %x axes [0] : tensor<8xcomplex<f32>>
      return %y : tensor<8xcomplex<f32>>
    })");
  module->walk([](mlir::cel::FtOp ft) {
    llvm::outs() << "ft of rank " << ft.getType().getRank() << '\n';
  });

  CelExecutable *executable = nullptr;
  if (celCompile("nonsense", 8, nullptr, &executable) != CEL_OK)
    llvm::outs() << celLastError() << '\n';
}
