/*===- Solvers.h - Minimize by the objective's structure ----------*- C -*-===*\
|*                                                                            *|
|* celInstanceMinimize knows an objective only by its value and gradient. A   *|
|* solver also uses its structure: the pass cel-build-solver chooses a method *|
|* and derives the programs for it. Get its plan from an exported header, as  *|
|* NAME_solver, or from celCompileSolver.                                     *|
|*                                                                            *|
\*===----------------------------------------------------------------------===*/

#ifndef CEL_C_SOLVERS_H
#define CEL_C_SOLVERS_H

#include "cel-c/Runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum CelMethod {
  CEL_METHOD_AUTOMATIC,
  CEL_METHOD_LBFGS,
  CEL_METHOD_CG,
  CEL_METHOD_FISTA,
  CEL_METHOD_PRIMAL_DUAL,
  CEL_METHOD_LM,
  CEL_METHOD_GAUSS_NEWTON
} CelMethod;

/*===-- Solvers -----------------------------------------------------------===*/

/** A method and its programs. It is immutable. */
typedef struct CelSolverPlan CelSolverPlan;

/** A plan's working memory and bindings. Calls on one solver take turns. */
typedef struct CelSolver CelSolver;

/** `plan` must outlive the solver. Fails as celInstanceCreate does. */
CelStatus celSolverCreate(const CelSolverPlan *plan, CelSolver **solver);

/** No call on `solver` may be in progress. Null is allowed. */
void celSolverDestroy(CelSolver *solver);

/** The objective's variables and parameters. A solver has no results. */
int64_t celSolverNumFields(const CelSolver *solver, CelRole role);
CelStatus celSolverGetField(const CelSolver *solver, CelRole role,
                            int64_t index, CelField *field);

/** The independent problems that Levenberg-Marquardt fits, or else 1. */
int64_t celSolverNumProblems(const CelSolver *solver);

/** As for an instance. All of the solver's programs share the arrays. */
CelStatus celSolverBind(CelSolver *solver, const char *name, const void *data,
                        int64_t bytes);
CelStatus celSolverLoad(CelSolver *solver, const char *path);
CelStatus celSolverSetInterrupt(CelSolver *solver, int (*poll)(void *user),
                                void *user);

/** What only some methods take or give. Zero in any member but `size` is
 *  allowed. */
typedef struct CelSolverExtras {
  int64_t size; /**< sizeof(CelSolverExtras), so that it can grow. */
  /** Receives the method that ended the solve. */
  CelMethod method;
  /** Nonzero starts from the dual variables that the last solve left. */
  int warmStart;
  /** With Levenberg-Marquardt, receives a CelStop for each independent problem.
   *  Their axes are in the order that they have in the first variable. */
  unsigned char *stops;
  /** An array like each variable. With Levenberg-Marquardt, it receives the
   *  standard errors. */
  void *const *errors;
  /** The proximal map of a further term, for a plan with the method FISTA. It
   *  changes the caller's variables in place, and gets each one's step. Nonzero
   *  stops the solve. */
  int (*prox)(void *user, const double *steps);
  void *user;
} CelSolverExtras;

/** As celInstanceMinimize, by the plan's method. `options` and `extras` may be
 *  null. A callback may not bind or run the solver. If the plan is for a GPU,
 *  the variables, bounds and errors are in its memory, and `stops` is not. */
CelStatus celSolverMinimize(CelSolver *solver, void *const *variables,
                            const CelMinimizeOptions *options,
                            CelSolverExtras *extras, CelMinimizeResult *result);

/*===-- One method, on instances of the caller's --------------------------===*/

/** Run the pass cel-find-structure on the model, and the passes named below on
 *  its output. Each gives a model with the same parameters: compile it, and
 *  bind them. Zero in any member but `size` is allowed. */
typedef struct CelStructure {
  int64_t size; /**< sizeof(CelStructure), so that it can grow. */
  /** The method to use. After a solve, the one that was used. */
  CelMethod method;
  /** Whether `cel.structure` holds these words. `quadratic` describes the
   *  instance that is being solved, without the penalty. */
  int quadratic;
  int separable;
  /** From cel-extract-penalty. The instance that is being solved must then be
   *  from cel-extract-smooth. */
  CelInstance *penalty;
  /** From cel-extract-diagonal. */
  CelInstance *diagonal;
  /** An array for each result of `penalty` after the sums and the gradients.
   *  The primal-dual method starts from them, and leaves its last ones there.
   */
  void *const *duals;
  /** From cel-extract-step, for Levenberg-Marquardt. The instance that is being
   *  solved must then be from cel-extract-fit. */
  CelInstance *step;
  /** Receives a CelStop for each independent problem. Their axes are in the
   *  order that they have in the first variable. */
  unsigned char *stops;
  /** An array like each variable, which receives its standard errors. */
  void *const *errors;
  /** From cel-extract-normal, for Gauss-Newton. */
  CelInstance *normal;
  /** The proximal map of a further term, for FISTA. It changes the caller's
   *  variables in place, and gets each one's step. Nonzero stops the solve. */
  int (*prox)(void *user, const double *steps);
  void *user;
} CelStructure;

/** As celInstanceMinimize, for the sum of `instance` and the penalty. */
CelStatus celInstanceSolve(CelInstance *instance, void *const *variables,
                           const CelMinimizeOptions *options,
                           CelStructure *structure, CelMinimizeResult *result);

#ifdef __cplusplus
}
#endif

#endif /* CEL_C_SOLVERS_H */
