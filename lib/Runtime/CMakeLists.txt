find_package(OpenMP REQUIRED COMPONENTS CXX)

# Links no LLVM or MLIR, so that compiled programs can run without them.
add_library(CELRuntime STATIC
  Executor.cpp History.cpp Host.cpp Instance.cpp LineSearch.cpp Memory.cpp
  Runtime.cpp Solver.cpp Status.cpp Turn.cpp VectorKernels.cpp Vectors.cpp)
target_sources(CELRuntime PRIVATE CpuFeatures.cpp DataFile.cpp)
target_compile_options(CELRuntime PRIVATE -O3)
target_link_libraries(CELRuntime PRIVATE OpenMP::OpenMP_CXX)
