target_sources(CELCompiler PRIVATE
  AVOpToLLVM.cpp
  Descriptor.cpp
  LinkSegments.cpp
  Lowering.cpp
  MergeKernels.cpp
  NearGathers.cpp
  Polls.cpp
  ScheduleTables.cpp)
