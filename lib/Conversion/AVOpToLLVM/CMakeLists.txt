target_sources(CELCompiler PRIVATE
  AVOpToLLVM.cpp
  Descriptor.cpp)
