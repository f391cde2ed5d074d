// RUN: cel-opt %s --convert-avop-to-llvm --split-input-file --verify-diagnostics

// The conversion does not rely on --avop-verify having run.
avop.buffer @t temporary bytes 8 at 0
func.func @k(%t: memref<8xi8>) { return }
avop.stream @s cores 2 depth 1 {
  // expected-note @below {{while operation 0}}
  avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
  // expected-error @below {{hazard: operation 1}}
  avop.run @k [] core 1 [#avop.box<write @t at 0 sizes [8] strides [1]>]
}

// -----

// expected-error @below {{the name @cel_program is reserved}}
func.func @cel_program() { return }
avop.stream @s cores 1 depth 1 {}
