/* Runs phase.mlir's object, and compares it with sums written out in double.
   With BARRIER defined, it also minimizes that model. */

#include "phase.h"
#ifdef BARRIER
#include "barrier.h"
#endif

#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define ROWS CEL_VARIABLE_x_EXTENT0
#define COLUMNS CEL_VARIABLE_x_EXTENT1
#define SIZE (ROWS * COLUMNS)

static float x[SIZE], gradient[SIZE];
static float complex data[SIZE];
static unsigned char mask[SIZE];

static void check(CelStatus status) {
  if (status != CEL_OK) {
    printf("error: %s\n", celLastError());
    exit(1);
  }
}

/* The weight of pixel j in frequency k. */
static double complex weight(int k, int j) {
  double turns = (double)(k / COLUMNS * (j / COLUMNS)) / ROWS +
                 (double)(k % COLUMNS * (j % COLUMNS)) / COLUMNS;
  return cexp(-2 * I * acos(-1) * turns) / sqrt(SIZE);
}

static void runPhase(void) {
  for (int i = 0; i < SIZE; ++i) {
    x[i] = (float)(i * i % 37) / 5;
    data[i] = (float)(i % 7) / 4 - (float)(i % 5) / 3 * I;
    mask[i] = i % 3 != 1;
  }
  CelInstance *instance;
  double value;
  const void *variables[CEL_NUM_VARIABLES] = {x};
  void *results[CEL_NUM_RESULTS] = {&value, gradient};
  check(celInstanceCreate(&cel_program, &instance));
  check(celInstanceBind(instance, CEL_PARAMETER_data_NAME, data, sizeof data));
  check(celInstanceBind(instance, CEL_PARAMETER_mask_NAME, mask, sizeof mask));
  check(celInstanceRun(instance, variables, results));
  celInstanceDestroy(instance);

  double expected = 0, slope[SIZE] = {0};
  for (int k = 0; k < SIZE; ++k) {
    double complex terms[SIZE], residual = -data[k];
    if (!mask[k])
      continue;
    for (int j = 0; j < SIZE; ++j)
      residual += terms[j] = weight(k, j) * cexp(I * (double)x[j]);
    expected += creal(conj(residual) * residual);
    for (int j = 0; j < SIZE; ++j)
      slope[j] += 2 * creal(conj(residual) * I * terms[j]);
  }
  int right = 0;
  for (int j = 0; j < SIZE; ++j)
    right += fabs(gradient[j] - slope[j]) < 2e-5;
  printf("value %.2f, expected %.2f; %d of %d derivatives agree\n", value,
         expected, right, SIZE);
}

#ifdef BARRIER
static void minimizeBarrier(void) {
  double point[BARRIER_VARIABLE_x_EXTENT0];
  for (int i = 0; i < BARRIER_VARIABLE_x_EXTENT0; ++i)
    point[i] = 2 + i / 10.0;
  CelInstance *instance;
  CelMinimizeResult result;
  void *variables[] = {point};
  check(celInstanceCreate(&barrier_program, &instance));
  check(celInstanceMinimize(instance, variables, NULL, &result));
  celInstanceDestroy(instance);
  printf("minimum %.6f from %.3f to %.3f; success %d\n", result.value, point[0],
         point[BARRIER_VARIABLE_x_EXTENT0 - 1], result.success);
}
#endif

int main(void) {
  runPhase();
#ifdef BARRIER
  minimizeBarrier();
#endif
  return 0;
}
