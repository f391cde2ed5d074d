cmake_minimum_required(VERSION 3.25)
project(CEL VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
# A RUNPATH into LLVM's folder would shadow the process's OpenMP and C++ runtimes.
set(CMAKE_SKIP_RPATH ON)

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
include(cmake/CEL.cmake)

enable_testing()
add_subdirectory(include/cel)
add_subdirectory(lib)
add_subdirectory(tools)
add_subdirectory(python-bindings)
add_subdirectory(test)
