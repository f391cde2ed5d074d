target_sources(CELCompiler PRIVATE
  AVOpToLLVM.cpp
  Descriptor.cpp
  LinkSegments.cpp
  NearGathers.cpp
  ScheduleTables.cpp)
