# ruff: noqa: F821 (lit defines `config`)
import os

import lit.formats

config.name = "CEL"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "benchmarks", "python", "unit"]
config.test_source_root = os.path.dirname(__file__)
config.environment["CEL_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
config.environment["PATH"] = os.pathsep.join(
    [config.cel_tools_dir, config.llvm_tools_dir, config.environment["PATH"]]
)
