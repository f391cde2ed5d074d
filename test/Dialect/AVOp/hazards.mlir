// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics

// Safe: one core, then a full ring of no-ops, then only reads.
avop.buffer @t temporary bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.nop core 0
  avop.nop core 0
  avop.run @k [] core 1 [#avop.box<read @t at 0 sizes [8] strides [1]>]
  avop.run @k [] core 0 [#avop.box<read @t at 0 sizes [8] strides [1]>]
}

// -----

// One no-op too few.
avop.buffer @t temporary bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  // expected-note @below {{while operation 0 (@k on core 0) writes bytes [4, 8) of @t; no-ops needed on core 0: 1}}
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.nop core 0
  // expected-error @below {{hazard: operation 2 (@k on core 1) reads bytes [4, 8) of @t}}
  avop.run @k [] core 1 [#avop.box<read @t at 4 sizes [4] strides [1]>]
}

// -----

// No-ops on the later core do not drain the earlier one's ring.
avop.buffer @t temporary bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  // expected-note @below {{no-ops needed on core 0: 2}}
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.nop core 1
  avop.nop core 1
  // expected-error @below {{hazard: operation 3 (@k on core 1) writes}}
  avop.run @k [] core 1 [#avop.box<write @t at 0 sizes [8] strides [1]>]
}

// -----

// A write after a read.
avop.buffer @t temporary bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.nop core 0
  avop.nop core 0
  // expected-note @below {{operation 3 (@k on core 1) reads}}
  avop.run @k [] core 1 [#avop.box<read @t at 0 sizes [8] strides [1]>]
  // expected-error @below {{hazard: operation 4 (@k on core 0) writes}}
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
}

// -----

// Interleaved columns are safe, until they are one byte too wide.
avop.buffer @t temporary bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [4, 16] strides [64, 1]>]
  // expected-note @below {{writes bytes [32, 33) of @t}}
  avop.run @k [] core 0 [#avop.box<write @t at 32 sizes [4, 16] strides [64, 1]>]
  avop.run @k [] core 1 [#avop.box<write @t at 16 sizes [4, 16] strides [64, 1]>]
  // expected-error @below {{writes bytes [32, 33) of @t}}
  avop.run @k [] core 1 [#avop.box<write @t at 16 sizes [4, 17] strides [64, 1]>]
}

// -----

// The work does not grow with the size of the boxes.
avop.buffer @t temporary bytes 1099511627776 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [137438953472, 2] strides [8, 1]>]
  avop.run @k [] core 1 [#avop.box<write @t at 2 sizes [91625968981, 2] strides [12, 1]>]
}

// -----

// Buffers that take turns in one piece of memory.
avop.buffer @t temporary bytes 256 at 0
avop.buffer @u temporary bytes 256 at 64
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  // expected-note @below {{writes bytes [64, 68) of @t}}
  avop.run @k [] core 0 [#avop.box<write @t at 60 sizes [8] strides [1]>]
  // expected-error @below {{writes bytes [0, 4) of @u}}
  avop.run @k [] core 1 [#avop.box<write @u at 0 sizes [8] strides [1]>]
}

// -----

// Other arenas are other memory, and each core has its own local buffers.
avop.buffer @t temporary bytes 256 at 0
avop.buffer @q prepared bytes 256 at 0
avop.buffer @l local bytes 256 at 0
func.func @k(%a: memref<256xi8>) { return }
avop.stream @s cores 2 depth 2 {
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  avop.run @k [] core 0 [#avop.box<write @l at 0 sizes [8] strides [1]>]
  avop.run @k [] core 1 [#avop.box<write @q at 0 sizes [8] strides [1]>]
  avop.run @k [] core 1 [#avop.box<write @l at 0 sizes [8] strides [1]>]
}
