/* Solves the model of solver.mlir, whose minimiser is soft thresholding. */

#include "shrink.h"

#include <stdio.h>

int main(void) {
  float x[4] = {0}, y[4] = {3, -2, 0.25f, 0};
  void *variables[] = {x};
  CelSolver *solver;
  CelSolverExtras extras = {sizeof extras};
  CelMinimizeResult result;
  if (celSolverCreate(&shrink_solver, &solver) ||
      celSolverBind(solver, "y", y, sizeof y) ||
      celSolverMinimize(solver, variables, NULL, &extras, &result)) {
    fprintf(stderr, "%s\n", celLastError());
    return 1;
  }
  celSolverDestroy(solver);
  printf("%.3f %.3f, zeros %d, FISTA %d\n", x[0], x[1], x[2] == 0 && x[3] == 0,
         extras.method == CEL_METHOD_FISTA);
  return !result.success;
}
