# Links no LLVM or MLIR, so that compiled programs can run without them.
add_library(CELRuntime STATIC
  Executor.cpp Host.cpp Instance.cpp Memory.cpp Runtime.cpp Status.cpp Turn.cpp
  Solvers/ConjugateGradients.cpp Solvers/History.cpp Solvers/Lbfgs.cpp
  Solvers/LineSearch.cpp Solvers/Penalty.cpp Solvers/Proximal.cpp
  Solvers/Scaling.cpp Solvers/Solver.cpp Solvers/Space.cpp Solvers/Vectors.cpp)
target_sources(CELRuntime PRIVATE Affinity.cpp CpuFeatures.cpp DataFile.cpp)
target_sources(CELRuntime PRIVATE
  Solvers/Equilibrate.cpp Solvers/Fits.cpp Solvers/GaussNewton.cpp Solvers/Lanes.cpp
  Solvers/FalseMinima.cpp Solvers/ProximalControl.cpp Solvers/MeanDual.cpp
  Solvers/WeakDirections.cpp Solvers/RunSolver.cpp
  Solvers/SolverHandle.cpp Solvers/Batch.cpp Solvers/GpuFits.cpp Solvers/Trace.cpp)
target_sources(CELRuntime PRIVATE CheckpointedLoop.cpp Player.cpp Pool.cpp Transfers.cpp)
target_sources(CELRuntime PRIVATE Driver.cpp Gpu.cpp GpuPatch.cpp HostDevice.cpp Launcher.cpp)
target_link_libraries(CELRuntime PRIVATE ${CMAKE_DL_LIBS})
target_compile_options(CELRuntime PRIVATE -O3)

option(CEL_LIBGOMP "Run threads on GCC's OpenMP, where there is no libomp" OFF)
if(CEL_LIBGOMP)
  target_compile_options(CELRuntime PRIVATE -fopenmp-simd -DCEL_LIBGOMP)
  target_link_libraries(CELRuntime PRIVATE gomp)
else()
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(CELRuntime PRIVATE OpenMP::OpenMP_CXX)
endif()

target_sources(CELRuntime PRIVATE Loops.cpp)
