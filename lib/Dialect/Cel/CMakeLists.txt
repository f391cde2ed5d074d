target_sources(CELCompiler PRIVATE
  IR/CelDialect.cpp)
