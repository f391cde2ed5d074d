// Uses the installed compiler through both its C++ and its C interface.

#include "cel-c/Compiler.h"
#include "cel/Compiler/Session.h"
#include "cel/Dialect/Cel/IR/Cel.h"
#include "llvm/Support/Format.h"

static bool solve() {
  llvm::StringRef model = R"(
    func.func @f(%x: tensor<2xf64> {cel.variable = "x"},
                 %y: tensor<2xf64> {cel.parameter = "y"})
        -> tensor<f64> attributes {cel.objective} {
      %r = cel.sub %x, %y : tensor<2xf64>
      %fit = cel.dot %r, %r : tensor<2xf64>
      %a = cel.abs %x : tensor<2xf64>
      %l1 = cel.reduce %a axes [0] : tensor<2xf64> -> tensor<f64>
      %f = cel.add %fit, %l1 : tensor<f64>
      return %f : tensor<f64>
    })";
  CelSolverPlan *plan = nullptr;
  if (celCompileSolver(model.data(), model.size(), CEL_METHOD_CG, nullptr,
                       &plan) != CEL_OK)
    llvm::outs() << celLastError() << '\n';

  double x[2] = {}, y[2] = {3, 0.25};
  void *variables[] = {x};
  CelSolver *solver = nullptr;
  CelMinimizeResult result;
  if (celCompileSolver(model.data(), model.size(), CEL_METHOD_AUTOMATIC,
                       nullptr, &plan) ||
      celSolverCreate(plan, &solver) ||
      celSolverBind(solver, "y", y, sizeof y) ||
      celSolverMinimize(solver, variables, nullptr, nullptr, &result))
    return false;
  llvm::outs() << llvm::format("minimiser %.4f %.4f\n", x[0], x[1]);
  celSolverDestroy(solver);
  celSolverPlanDestroy(plan);
  return true;
}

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
  return !solve();
}
