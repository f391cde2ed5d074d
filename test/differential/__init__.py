"""Random programs in CEL's language, compiled and compared with a reference in f64.

A program is lines of Python, which run once on CEL's expressions and once on the reference's
values. `builder`, `generator` and `off_grid` write programs, `peers` and `interpreted` are the two
references, `compiled` is the code under test, and `runner` compares them in another process.
Only `compiled` and `interpreted` import CEL. `tools/dev soak` is the command line.
"""
