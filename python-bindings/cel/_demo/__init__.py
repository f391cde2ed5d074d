"""What `cel demo` runs: a simulated scan, and its reconstruction."""
