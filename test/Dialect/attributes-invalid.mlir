// RUN: cel-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{unknown attribute 'cel.objectiv'; did you mean 'cel.objective'?}}
func.func private @f(tensor<4xf32>) attributes {cel.objectiv}

// -----

// expected-error @+1 {{'plan.width' is "wide"; expected a positive i64}}
func.func private @f(tensor<4xf32>) attributes {plan.width = "wide"}

// -----

// expected-error @+1 {{'cel.objective' is on an argument; expected it on a function}}
func.func private @f(tensor<4xf32> {cel.objective})

// -----

// expected-error @+1 {{'cel.variable' is 3 : i64; expected a string}}
func.func private @f(tensor<4xf32> {cel.variable = 3})

// -----

// expected-error @+1 {{'avop.ranks' is 0 : i64; expected a positive i64}}
module attributes {avop.ranks = 0} {}

// -----

// expected-error @+1 {{unknown attribute 'jit.threads'}}
module attributes {jit.threads = 2} {}

// -----

// expected-error @+1 {{expected target.machine = #target.machine<...>, on a module}}
module attributes {target.machine = 256} {}

// -----

// expected-error @+1 {{vector_bits is 96; expected 128, 256 or 512}}
module attributes {target.machine = #target.machine<vector_bits = 96>} {}

// -----

// expected-error @+1 {{cache_bytes is 0; expected 1 to}}
module attributes {target.machine = #target.machine<cache_bytes = 0>} {}
