target_sources(CELCompiler PRIVATE
  JitToLLVM.cpp
  Kernel.cpp)
