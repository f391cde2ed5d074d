target_sources(CELCompiler PRIVATE
  Analysis/Accesses.cpp
  Analysis/Atoms.cpp
  Analysis/ByteSet.cpp
  Analysis/Comb.cpp
  Analysis/Footprints.cpp
  Analysis/Integers.cpp
  Analysis/Linear.cpp
  Analysis/RingReplay.cpp
  Analysis/Transfers.cpp
  IR/AVOpDialect.cpp
  IR/AVOpOps.cpp
  Transforms/MapMemory.cpp
  Transforms/Schedule.cpp
  Transforms/Verify.cpp)
