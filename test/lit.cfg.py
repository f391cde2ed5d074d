# ruff: noqa: F821 (lit defines `config`)
import os
import shutil

import lit.formats

config.name = "CEL"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["Inputs", "benchmarks", "python", "unit"]
config.test_source_root = os.path.dirname(__file__)
config.environment["CEL_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
# conda-forge installs FileCheck, not and split-file in libexec.
llvm_utilities = os.path.join(os.path.dirname(config.llvm_tools_dir), "libexec", "llvm")
config.environment["PATH"] = os.pathsep.join(
    [config.cel_tools_dir, config.llvm_tools_dir, llvm_utilities, config.environment["PATH"]]
)

# `tools/dev` installs these with apt, but not with conda.
if shutil.which("qemu-x86_64"):
    config.available_features.add("qemu-x86_64")
if shutil.which("qemu-aarch64") and os.path.isdir("/usr/aarch64-linux-gnu/include/c++"):
    config.available_features.add("aarch64-cross")
