//===- jit_untuned.cpp - The examples' loops, line for line ---------------===//
//
// `sizes` holds the shapes of the arrays, one after another.
//
//===----------------------------------------------------------------------===//

#include <algorithm>
#include <cmath>
#include <vector>

extern "C" {

void add(const long *sizes, const float *a, const float *b, float *out) {
  for (long i = 0, n = sizes[0]; i < n; ++i)
    out[i] = a[i] + b[i];
}

void matmul(const long *sizes, const float *a, const float *b, float *out) {
  long rows = sizes[0], inner = sizes[1], columns = sizes[3];
  for (long i = 0; i < rows; ++i)
    for (long j = 0; j < columns; ++j) {
      out[i * columns + j] = 0;
      for (long k = 0; k < inner; ++k)
        out[i * columns + j] += a[i * inner + k] * b[k * columns + j];
    }
}

void spmv(const long *sizes, const float *diagonals, const long *offsets,
          const float *x, float *y) {
  long count = sizes[0], n = sizes[1];
  std::fill_n(y, n, 0);
  for (long d = 0; d < count; ++d)
    for (long i = 0; i < n; ++i)
      if (long j = i + offsets[d]; 0 <= j && j < n)
        y[i] += diagonals[d * n + i] * x[j];
}

void backprop(const long *sizes, const float *errors, const float *inputs,
              float *weights, float *changes) {
  long outputs = sizes[0], count = sizes[1];
  for (long j = 0; j < outputs; ++j)
    for (long k = 0; k < count; ++k) {
      long at = k * outputs + j;
      float change = 0.3f * errors[j] * inputs[k] + 0.3f * changes[at];
      weights[at] += change;
      changes[at] = change;
    }
}

void seams(const long *sizes, const int *picture, int *out, const int *blur) {
  long height = sizes[0], row = sizes[1], target = sizes[3];
  std::vector<int> image(picture, picture + height * row), smooth(image.size()),
      energy(smooth), cost(smooth);
  for (long width = row; width > target; --width) {
    for (long y = 2; y < height - 2; ++y)
      for (long x = 2; x < width - 2; ++x) {
        int total = 0;
        for (long dy = -2; dy < 3; ++dy)
          for (long dx = -2; dx < 3; ++dx)
            total += blur[12 + 5 * dy + dx] * image[(y + dy) * row + x + dx];
        smooth[y * row + x] = total >> 8;
      }
    for (long y = 3; y < height - 2; ++y)
      for (long at = y * row + 3; at < y * row + width - 2; ++at) {
        int across = smooth[at - 1] - smooth[at];
        int down = smooth[at - row] - smooth[at];
        energy[at] = across * across + down * down;
      }
    for (long y = 1; y < height; ++y) {
      int *above = &cost[(y - 1) * row];
      above[2] = above[width - 2] = 1 << 30;
      for (long x = 3; x < width - 2; ++x)
        above[row + x] =
            energy[y * row + x] +
            std::min(std::min(above[x - 1], above[x]), above[x + 1]);
    }
    for (long y = height - 1, low = 3, high = width - 2; y >= 0; --y) {
      const int *line = &cost[y * row];
      long best = std::min_element(line + low, line + high) - line;
      low = best - 1;
      high = best + 2;
      for (long x = best; x < width - 1; ++x)
        image[y * row + x] = image[y * row + x + 1];
    }
  }
  for (long y = 0; y < height; ++y)
    std::copy_n(&image[y * row], target, out + y * target);
}

void speech(const long *sizes, const float *features, const float *means,
            const float *precisions, const float *biases,
            const float *transitions, long *path) {
  long frames = sizes[0], dimensions = sizes[1], states = sizes[2],
       components = sizes[3];
  std::vector<float> scores(frames * states, -INFINITY);
  std::vector<int> origins(scores.size());
  for (long t = 0; t < frames; ++t)
    for (long s = 0; s < states; ++s)
      for (long m = s * components; m < (s + 1) * components; ++m) {
        float distance = 0, &best = scores[t * states + s];
        for (long d = 0; d < dimensions; ++d) {
          float gap = features[t * dimensions + d] - means[m * dimensions + d];
          distance += gap * gap * precisions[m * dimensions + d];
        }
        best = std::max(best, biases[m] - 0.5f * distance);
      }
  for (long t = 1; t < frames; ++t)
    for (long s = 0; s < states; ++s) {
      float best = -INFINITY;
      for (long r = 0; r < states; ++r)
        if (float x =
                scores[(t - 1) * states + r] + transitions[r * states + s];
            x > best) {
          best = x;
          origins[t * states + s] = static_cast<int>(r);
        }
      scores[t * states + s] += best;
    }
  const float *end = &scores[(frames - 1) * states];
  long last = std::max_element(end, end + states) - end;
  for (long t = frames - 1; t >= 0; --t) {
    path[t] = last;
    last = origins[t * states + last];
  }
}
}
