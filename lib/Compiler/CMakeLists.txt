target_sources(CELCompiler PRIVATE
  Cache.cpp
  Compiler.cpp
  Executable.cpp
  Interrupt.cpp
  ObjectCode.cpp
  Session.cpp
  Target.cpp
  Text.cpp)
target_link_libraries(CELCompiler PUBLIC CELRuntime)
# The build ID keys the disk cache.
target_link_options(CELCompiler INTERFACE LINKER:--build-id)
