# Links no LLVM or MLIR, so that compiled programs can run without them.
add_library(CELRuntime STATIC
  Executor.cpp History.cpp Host.cpp Instance.cpp LineSearch.cpp Memory.cpp
  Runtime.cpp Solver.cpp Status.cpp Turn.cpp VectorKernels.cpp Vectors.cpp)
target_sources(CELRuntime PRIVATE CpuFeatures.cpp DataFile.cpp)
target_sources(CELRuntime PRIVATE Player.cpp Pool.cpp Sweep.cpp)
target_compile_options(CELRuntime PRIVATE -O3)

option(CEL_LIBGOMP "Run threads on GCC's OpenMP, where there is no libomp" OFF)
if(CEL_LIBGOMP)
  target_compile_options(CELRuntime PRIVATE -fopenmp-simd -DCEL_LIBGOMP)
  target_link_libraries(CELRuntime PRIVATE gomp)
else()
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(CELRuntime PRIVATE OpenMP::OpenMP_CXX)
endif()
