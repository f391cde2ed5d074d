// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics | FileCheck %s

// Safe: a box that is being sent may be read, and its neighbours written.
// CHECK: %[[IN:.*]] = avop.signal from 1 tag 7 #avop.box<write @t at 0 sizes [2, 8] strides [16, 1]>
// CHECK: %[[OUT:.*]] = avop.send to 1 tag 7 #avop.box<read @t at 8 sizes [8] strides [1]>
// CHECK: avop.wait %[[IN]]
// CHECK: avop.wait %[[OUT]]
// CHECK: %[[SUM:.*]] = avop.all_reduce f64 #avop.box<read @t at 0 {{.*}}>, #avop.box<write @t at 32
// CHECK: avop.wait %[[SUM]]
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  func.func @k(%a: memref<64xi8>) { return }
  avop.stream @s cores 1 depth 2 {
    %in = avop.signal from 1 tag 7 #avop.box<write @t at 0 sizes [2, 8] strides [16, 1]>
    avop.run @k [] core 0 [#avop.box<write @t at 8 sizes [8] strides [1]>]
    %out = avop.send to 1 tag 7 #avop.box<read @t at 8 sizes [8] strides [1]>
    avop.run @k [] core 0 [#avop.box<read @t at 8 sizes [8] strides [1]>]
    avop.wait %in
    avop.wait %out
    %sum = avop.all_reduce f64 #avop.box<read @t at 0 sizes [24] strides [1]>,
                               #avop.box<write @t at 32 sizes [24] strides [1]>
    avop.wait %sum
    avop.run @k [] core 0 [#avop.box<read @t at 32 sizes [24] strides [1]>]
  }
}

// -----

// A read before the wait.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  func.func @k(%a: memref<64xi8>) { return }
  avop.stream @s cores 1 depth 2 {
    // expected-note @below {{while operation 0 (avop.signal) writes bytes [4, 8) of @t; it holds them until its wait}}
    %in = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    // expected-error @below {{hazard: operation 1 (@k on core 0) reads bytes [4, 8) of @t}}
    avop.run @k [] core 0 [#avop.box<read @t at 4 sizes [4] strides [1]>]
    avop.wait %in
  }
}

// -----

// A write to what is being sent. No-ops do not end a transfer.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  func.func @k(%a: memref<64xi8>) { return }
  avop.stream @s cores 1 depth 1 {
    avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
    // expected-note @below {{while operation 1 (avop.send) reads bytes [0, 8) of @t; it holds them until its wait}}
    %out = avop.send to 1 tag 0 #avop.box<read @t at 0 sizes [8] strides [1]>
    avop.nop core 0
    avop.nop core 0
    // expected-error @below {{hazard: operation 4 (@k on core 0) writes bytes [0, 8) of @t}}
    avop.run @k [] core 0 [#avop.box<write @t at 0 sizes [8] strides [1]>]
    avop.wait %out
  }
}

// -----

// Another core may pass a wait that is still in core 0's ring.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  func.func @k(%a: memref<64xi8>) { return }
  avop.stream @s cores 2 depth 1 {
    %in = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    // expected-note @below {{while operation 1 (avop.wait) writes bytes [0, 8) of @t; no-ops needed on core 0: 1}}
    avop.wait %in
    // expected-error @below {{hazard: operation 2 (@k on core 1) reads}}
    avop.run @k [] core 1 [#avop.box<read @t at 0 sizes [8] strides [1]>]
  }
}

// -----

// Two signals for the same bytes.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-note @below {{it holds them until its wait}}
    %a = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    // expected-error @below {{hazard: operation 1 (avop.signal) writes bytes [7, 8) of @t}}
    %b = avop.signal from 1 tag 1 #avop.box<write @t at 7 sizes [8] strides [1]>
    avop.wait %a
    avop.wait %b
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{has no wait; expected one}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{has several waits; expected one}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{nothing has written the bytes [0, 8) of @t}}
    %0 = avop.send to 1 tag 0 #avop.box<read @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{has peer 2; expected 0 to 1}}
    %0 = avop.signal from 2 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{needs a module with 0 <= avop.rank < avop.ranks}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t local bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{outlasts the local buffer @t}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.buffer @p parameter label "p" bytes 8 : tensor<f64>
  avop.stream @evaluate cores 1 depth 1 {}
  avop.stream @s prepares [@p] cores 1 depth 1 {
    // expected-error @below {{cannot be in a prepare stream}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{a box ends at byte 68 of @t}}
    %0 = avop.signal from 1 tag 0 #avop.box<write @t at 60 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{tag is -1; expected 0 to}}
    %0 = avop.signal from 1 tag -1 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{expected a read box of one or more runs of bytes}}
    %0 = avop.send to 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{has sums that overlap its terms}}
    %0 = avop.all_reduce f64 #avop.box<read @t at 0 sizes [8] strides [1]>,
                             #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %0
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @t temporary bytes 64 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{needs two boxes of as many whole, aligned numbers}}
    %0 = avop.all_reduce f64 #avop.box<read @t at 0 sizes [8] strides [1]>,
                             #avop.box<write @t at 12 sizes [8] strides [1]>
    avop.wait %0
  }
}
