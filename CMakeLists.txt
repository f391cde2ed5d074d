cmake_minimum_required(VERSION 3.25)
project(CEL VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A RUNPATH into LLVM's folder would shadow the process's OpenMP and C++ runtimes.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)

option(CEL_RUNTIME_ONLY "Build only the runtime library, which needs no LLVM" OFF)
if(CEL_RUNTIME_ONLY)
  include_directories(include)
  add_subdirectory(lib/Runtime)
  include(cmake/Runtime.cmake)
  return()
endif()

# A compiler from a conda environment brings MLIR and the other libraries with it.
cmake_path(SET prefix NORMALIZE ${CMAKE_CXX_COMPILER}/../..)
if(IS_DIRECTORY ${prefix}conda-meta)
  set(CEL_CONDA_PREFIX ${prefix})
  list(PREPEND CMAKE_PREFIX_PATH ${prefix})
  # Those libraries need the environment's libstdc++, which is newer than the compiler's default.
  set(CEL_CXX_LIBRARY ${prefix}lib/libstdc++.so)
  link_libraries(${CEL_CXX_LIBRARY})
endif()

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
include(cmake/CEL.cmake)

enable_testing()
add_subdirectory(include/cel)
add_subdirectory(lib)
add_subdirectory(tools)
include(cmake/Runtime.cmake)
include(cmake/Compiler.cmake)
add_subdirectory(python-bindings)
add_subdirectory(test)
