find_package(OpenMP REQUIRED COMPONENTS CXX)
add_executable(avop-bench EXCLUDE_FROM_ALL avop_bench.cpp)
target_link_libraries(avop-bench PRIVATE CELCompiler CELRuntime OpenMP::OpenMP_CXX)
