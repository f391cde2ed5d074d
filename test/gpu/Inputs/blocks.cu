// Kernels whose threads work together. Each is correct when `fault` is 0, and
// its other values plant faults.

#define ENTRY extern "C" __attribute__((global)) void
#define SHARED __attribute__((shared))
#define THREAD __nvvm_read_ptx_sreg_tid_x()
#define BLOCK __nvvm_read_ptx_sreg_ctaid_x()
#define SIZE __nvvm_read_ptx_sreg_ntid_x()

extern SHARED float dynamic[];

/// Reverses each block's part of `x`, and then rotates it by one.
ENTRY reverse(const float *x, float *y, long fault) {
  SHARED float fixed[64];
  int t = THREAD, i = BLOCK * SIZE + t;
  if (fault != 1 || t != 40)
    dynamic[t + (fault == 2)] = x[i + (fault == 3)];
  if (fault != 4)
    __syncthreads();
  fixed[t] = dynamic[fault == 4 ? t & 32 : SIZE - 1 - t];
  if (fault == 5 && t == 7)
    return;
  if (fault == 6)
    dynamic[t] = 0;
  __syncthreads();
  y[fault == 7 ? t : i] = fixed[(t + 1) % SIZE];
  if (fault == 8)
    *reinterpret_cast<volatile float *>(reinterpret_cast<char *>(y) + 2) = 0;
  if (fault == 9)
    __builtin_trap();
}

/// Each thread writes one byte, or also its neighbour's.
ENTRY mask(const float *x, char *y, long fault) {
  int i = BLOCK * SIZE + THREAD;
  if (fault != 1 || i != 5)
    y[i - (fault == 2 && i == 7)] = x[i] > 0;
}

/// Every thread reads the first element, and the last to run then writes it.
ENTRY overwrite(volatile float *x, float *y, long fault) {
  y[BLOCK * SIZE + THREAD] = x[0];
  __syncthreads();
  if (fault && BLOCK == 1 && THREAD == SIZE - 1)
    x[0] = 1;
}

/// Gives each thread four sums and neighbours from its warp.
ENTRY shuffle(const float *x, float *y, long fault) {
  int i = BLOCK * SIZE + THREAD;
  float sum = x[i];
  for (int step = 16; step; step /= 2)
    if (!fault || THREAD != 3)
      sum += __nvvm_shfl_sync_bfly_f32(~0u, sum, step, 31);
  y[4 * i] = sum;
  y[4 * i + 1] = __nvvm_shfl_sync_down_f32(~0u, x[i], 3, 31);
  y[4 * i + 2] = __nvvm_shfl_sync_up_f32(~0u, x[i], 2, 0);
  y[4 * i + 3] = __nvvm_shfl_sync_idx_f32(~0u, x[i], 5, 24 << 8 | 31);
  __syncthreads();
}

/// Swaps neighbours through shared memory, with only a warp's barrier.
ENTRY swap(const float *x, float *y, long fault) {
  int i = BLOCK * SIZE + THREAD;
  dynamic[THREAD] = x[i];
  if (fault != 1)
    __nvvm_bar_warp_sync(~0u);
  y[i] = dynamic[fault == 2 ? THREAD & 1 : THREAD ^ 1];
}

/// Reads back a local array, of which `fault` elements were left unwritten.
ENTRY recall(const float *x, float *y, long fault) {
  volatile float kept[8];
  int i = BLOCK * SIZE + THREAD;
  for (int k = 0; k < 8 - fault * BLOCK; ++k)
    kept[k] = x[i] + k;
  y[i] = kept[THREAD % 8];
}
