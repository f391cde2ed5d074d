// RUN: cel-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{size is -1; expected 0 to}}
avop.buffer @t temporary bytes -1

// -----

// expected-error @below {{offset must be a multiple of 64}}
avop.buffer @t temporary bytes 8 at 8

// -----

// expected-error @below {{belongs to the caller, so it needs a field type}}
avop.buffer @x variable bytes 8

// -----

// expected-error @below {{has 8 bytes, but 'tensor<2xcomplex<f32>>' takes 16}}
avop.buffer @x variable bytes 8 : tensor<2xcomplex<f32>>

// -----

// expected-error @below {{has elements of type 'f16'}}
avop.buffer @x variable bytes 2 : tensor<f16>

// -----

// expected-error @below {{label must not hold a NUL}}
avop.buffer @x variable label "a\00b" bytes 4 : tensor<f32>

// -----

avop.stream @s {
  // expected-error @below {{needs one stride for each size}}
  avop.run @k [] [#avop.box<read @t at 0 sizes [2, 8] strides [1]>]
}

// -----

avop.stream @s {
  // expected-error @below {{whose offset is negative}}
  avop.run @k [] [#avop.box<read @t at -8 sizes [8] strides [1]>]
}

// -----

avop.stream @s {
  // expected-error @below {{has a negative size or stride}}
  avop.run @k [] [#avop.box<read @t at 0 sizes [8] strides [-1]>]
}

// -----

avop.stream @s {
  // expected-error @below {{whose stride 4 is less than the 8 bytes that the later axes span}}
  avop.run @k [] [#avop.box<read @t at 0 sizes [2, 8] strides [4, 1]>]
}

// -----

avop.stream @s {
  // expected-error @below {{spans over 2^56 bytes}}
  avop.run @k [] [#avop.box<read @t at 0 sizes [4611686018427387905] strides [4]>]
}

// -----

// expected-error @below {{needs both `cores` and `depth`, or neither}}
avop.stream @s cores 2 {}

// -----

// expected-error @below {{depth is 0; expected 1 to 1024}}
avop.stream @s cores 2 depth 0 {}

// -----

avop.stream @s cores 2 depth 1 {
  // expected-error @below {{core is 2; expected 0 to 1}}
  avop.nop core 2
}

// -----

avop.stream @s cores 1 depth 1 {
  // expected-error @below {{must have a core exactly when its stream has `cores`}}
  avop.run @k [] []
}

// -----

avop.stream @s {
  // expected-error @below {{cannot be in a stream}}
  %0 = arith.constant 0 : index
}

// -----

avop.stream @s cores 1 depth 1 {
  // expected-error @below {{runs @k, which is not a function}}
  avop.run @k [] core 0 []
}

// -----

func.func @k() { return }
avop.stream @s cores 1 depth 1 {
  // expected-error @below {{uses @k, which is not a buffer}}
  avop.run @k [] core 0 [#avop.box<read @k at 0 sizes [8] strides [1]>]
}

// -----

avop.buffer @t temporary bytes 8
// expected-error @below {{prepares @t, which is not a parameter}}
avop.stream @s prepares [@t] {}
