/* Runs an exported objective of one variable, from stdin to stdout. */

#include "model.h"

#include <stdio.h>
#include <stdlib.h>

int main(void) {
  CelInstance *instance;
  CelField field;
  double value;
  celProgramGetField(&model_program, CEL_VARIABLE, 0, &field);
  void *x = malloc(field.bytes), *gradient = malloc(field.bytes);
  const void *variables[] = {x};
  void *results[] = {&value, gradient};
  if (fread(x, field.bytes, 1, stdin) != 1 ||
      celInstanceCreate(&model_program, &instance) ||
      celInstanceLoad(instance, "model.data") ||
      celInstanceRun(instance, variables, results)) {
    fprintf(stderr, "%s\n", celLastError());
    return 1;
  }
  fwrite(&value, sizeof value, 1, stdout);
  fwrite(gradient, field.bytes, 1, stdout);
  return 0;
}
