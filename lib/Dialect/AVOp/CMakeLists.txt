target_sources(CELCompiler PRIVATE
  IR/AVOpDialect.cpp
  IR/AVOpOps.cpp
  Transforms/MapMemory.cpp
  Transforms/RingReplay.cpp
  Transforms/Schedule.cpp
  Transforms/Verify.cpp)
