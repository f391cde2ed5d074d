# One library, so that every file shares one precompiled header.
add_library(CELCompiler STATIC Pipeline.cpp)
add_dependencies(CELCompiler cel-headers)
target_precompile_headers(CELCompiler PRIVATE Precompiled.h)
target_compile_options(CELCompiler PRIVATE -fno-exceptions
  "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
target_link_libraries(CELCompiler INTERFACE ${CEL_MLIR_LIBRARIES})

add_subdirectory(Dialect/AVOp)
add_subdirectory(Conversion/AVOpToLLVM)

add_subdirectory(Dialect/Cel)

add_subdirectory(Dialect/Jit)
add_subdirectory(Conversion/JitToLLVM)

add_subdirectory(Compiler)
add_subdirectory(Export)

add_subdirectory(Runtime)

add_subdirectory(Dialect/Plan)
add_subdirectory(Conversion/PlanToAVOp)
