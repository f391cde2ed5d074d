if(SKBUILD)
  return()
endif()

# build/test/gpu/libcuda.so.1, which stands in for NVIDIA's driver.
add_library(cel-stand-in SHARED
  driver/Arithmetic.cpp driver/Builder.cpp driver/Conversions.cpp driver/Driver.cpp
  driver/Interpreter.cpp driver/KernelParser.cpp driver/LaunchCalls.cpp driver/Memory.cpp
  driver/MemoryCalls.cpp driver/ModuleParser.cpp driver/Slots.cpp driver/StreamCalls.cpp
  driver/Streams.cpp driver/Syntax.cpp)
set_target_properties(cel-stand-in PROPERTIES
  OUTPUT_NAME cuda SUFFIX .so.1 CXX_VISIBILITY_PRESET hidden
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(cel-stand-in PRIVATE -O2 -fexceptions -ffp-contract=off -fno-math-errno)
