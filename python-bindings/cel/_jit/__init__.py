"""`cel.jit`: prints a function's loops as MLIR, and calls what that compiles to."""
