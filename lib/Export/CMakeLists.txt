target_sources(CELCompiler PRIVATE
  Export.cpp
  Header.cpp
  ObjectTarget.cpp
  SelectTarget.cpp
  SelectVectorMath.cpp)
