target_sources(CELCompiler PRIVATE
  Session.cpp
  Target.cpp)
