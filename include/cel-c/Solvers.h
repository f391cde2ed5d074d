/*===- Solvers.h - Minimize by the objective's structure ----------*- C -*-===*\
|*                                                                            *|
|* celInstanceMinimize knows an objective only by its value and gradient. The *|
|* methods here also use what the compiler finds out about it. Run the pass   *|
|* cel-find-structure on the model, and the passes named below on its output. *|
|* Each gives a model with the same parameters: compile it, and bind them.    *|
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

/** Zero in any member but `size` is allowed. */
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
