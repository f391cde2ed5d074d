"""The term graph and its MLIR text, with the errors and array checks that all layers use."""
