target_sources(CELCompiler PRIVATE
  IR/AVOpDialect.cpp)
