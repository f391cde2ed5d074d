// RUN: cel-opt %s --avop-verify --split-input-file --verify-diagnostics

// Safe: one rank waits for its send first, but the other has signalled by then.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %out = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
    %in = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %in = avop.signal from 0 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    %out = avop.send to 0 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
    avop.wait %in
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}

// -----

// Crossed sends would end only if MPI happened to buffer them.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %out = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    // expected-error @below {{on rank 0, deadlock: it waits for the send to rank 1 with tag 0}}
    avop.wait %out
    %in = avop.signal from 1 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %out = avop.send to 0 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
    %in = avop.signal from 0 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
  }
}

// -----

// A message and a sum, in opposite orders.
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    // expected-error @below {{on rank 0, deadlock: it waits for the all-reduce}}
    avop.wait %sum
    %out = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %in = avop.signal from 0 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{on rank 0, the send to rank 1 with tag 3 has no match}}
    %out = avop.send to 1 tag 3 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %in = avop.signal from 0 tag 4 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %out = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [16] strides [1]>
    avop.wait %out
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{on rank 1, the signal from rank 0 with tag 0 has 8 bytes, but its match has 16}}
    %in = avop.signal from 0 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %out = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %out
    // expected-error @below {{the send to rank 1 with tag 0 is the second of its kind}}
    %again = avop.send to 1 tag 0 #avop.box<read @x at 0 sizes [8] strides [1]>
    avop.wait %again
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %in = avop.signal from 0 tag 0 #avop.box<write @t at 0 sizes [8] strides [1]>
    avop.wait %in
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{on rank 1, the all-reduce has no match}}
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    %sum = avop.all_reduce f64 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}
module attributes {avop.rank = 1, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
    // expected-error @below {{on rank 1, the all-reduce has another type than its match}}
    %sum = avop.all_reduce f32 #avop.box<read @x at 0 sizes [8] strides [1]>,
                               #avop.box<write @t at 8 sizes [8] strides [1]>
    avop.wait %sum
  }
}

// -----

module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
  }
}
// expected-error @below {{expected avop.rank = 1 and avop.ranks = 2}}
module attributes {avop.rank = 0, avop.ranks = 2} {
  avop.buffer @x variable label "x" bytes 16 : tensor<2xf64>
  avop.buffer @t temporary bytes 16 at 0
  avop.stream @s cores 1 depth 1 {
  }
}
