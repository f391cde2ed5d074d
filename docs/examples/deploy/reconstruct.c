/* Solves the SENSE model that export.py wrote, and draws the image.

     reconstruct brain.data PICTURE.pgm */

#include "brain.h"

#include <complex.h>
#include <math.h>
#include <stdio.h>

#define ROWS BRAIN_VARIABLE_image_EXTENT0
#define COLUMNS BRAIN_VARIABLE_image_EXTENT1

/* The solve starts from these zeros, and leaves its answer here. */
static float complex image[ROWS * COLUMNS];

static int draw(const char *path) {
  FILE *file = fopen(path, "wb");
  if (!file)
    return 0;
  float peak = 0;
  for (int i = 0; i < ROWS * COLUMNS; ++i)
    peak = fmaxf(peak, cabsf(image[i]));
  fprintf(file, "P5 %d %d 255\n", COLUMNS, ROWS);
  for (int i = 0; i < ROWS * COLUMNS; ++i)
    fputc(peak > 0 ? (int)(255 * cabsf(image[i]) / peak) : 0, file);
  int failed = ferror(file);
  return fclose(file) == 0 && !failed;
}

int main(int argc, char **argv) {
  if (argc != 3) {
    fprintf(stderr, "usage: %s brain.data PICTURE.pgm\n", argv[0]);
    return 2;
  }
  CelSolver *solver;
  CelMinimizeResult result;
  void *variables[BRAIN_NUM_VARIABLES] = {image};
  int failed = celSolverCreate(&brain_solver, &solver) ||
               celSolverLoad(solver, argv[1]) ||
               celSolverMinimize(solver, variables, NULL, NULL, &result);
  celSolverDestroy(solver);
  if (failed) {
    fprintf(stderr, "%s\n", celLastError());
    return 1;
  }

  printf("f = %.9g after %ld iterations: %s\n", result.value,
         (long)result.iterations, result.message);
  if (!draw(argv[2])) {
    perror(argv[2]);
    return 1;
  }
  return !result.success;
}
