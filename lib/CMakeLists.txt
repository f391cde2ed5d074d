include(${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)

add_subdirectory(Runtime)
cel_layer(Runtime FOLDERS Runtime)
cel_layer(Target FOLDERS Target DEPENDS Runtime)
add_subdirectory(Target/DeviceMath)
cel_layer(Support FOLDERS Support)
cel_layer(AVOp FOLDERS Dialect/AVOp DEPENDS Runtime Support)
cel_layer(Jit FOLDERS Dialect/Jit DEPENDS AVOp Target)

cel_layer(IR FOLDERS Dialect/Cel/IR DEPENDS Support)
cel_layer(Interpreter FOLDERS Dialect/Cel/Interpreter DEPENDS IR)
cel_layer(Autodiff FOLDERS Dialect/Cel/Autodiff DEPENDS IR)
cel_layer(Transforms FOLDERS Dialect/Cel/Transforms DEPENDS Autodiff Target)
cel_layer(Loops FOLDERS Dialect/Cel/Loops DEPENDS IR Target)
cel_layer(Solver FOLDERS Dialect/Cel/Solver DEPENDS Loops Transforms)

cel_layer(PlanIR FOLDERS Dialect/Plan/IR Dialect/Plan/Analysis DEPENDS IR Target)
cel_layer(Planner
  FOLDERS Dialect/Plan/Transforms Dialect/Plan/Fourier Dialect/Plan/Stages Dialect/Plan/Schedule
  DEPENDS PlanIR)
cel_layer(Distribute FOLDERS Distribute DEPENDS Autodiff AVOp PlanIR)
cel_layer(Codegen FOLDERS Codegen DEPENDS AVOp PlanIR)
cel_layer(Conversion FOLDERS Conversion DEPENDS Codegen Jit)

cel_layer(Pipelines FOLDERS Pipelines DEPENDS Conversion Distribute Planner Solver)
cel_layer(Export FOLDERS Export DEPENDS Pipelines)
cel_layer(Compiler FOLDERS Compiler DEPENDS Export Interpreter)

# The build ID keys the disk cache.
target_link_options(CELCompiler INTERFACE LINKER:--build-id)
# MLIR ships the PDLL compiler only as a program.
set_source_files_properties(Dialect/Cel/Transforms/UserRules.cpp
  PROPERTIES COMPILE_DEFINITIONS CEL_PDLL="${LLVM_TOOLS_BINARY_DIR}/mlir-pdll")
