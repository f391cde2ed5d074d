"""Each module here with a function `rows(quick)` adds its rows to the benchmark."""
