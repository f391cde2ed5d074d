target_sources(CELCompiler PRIVATE
  Interpreter.cpp
  Scalar.cpp
  Term.cpp
  Distribute/Batches.cpp
  Distribute/Distribute.cpp
  Distribute/Partition.cpp
  Distribute/Router.cpp
  Distribute/Sharding.cpp
  IR/Adjoints.cpp
  IR/CelDialect.cpp
  IR/Derivatives.cpp
  IR/LoopOps.cpp
  IR/Rules.cpp
  IR/Simplify.cpp
  IR/Verifiers.cpp
  Loops/DelayStates.cpp
  Loops/Loop.cpp
  Loops/LoopDerivatives.cpp
  Loops/MergeLoops.cpp
  Loops/OutlineSegments.cpp
  Loops/PlaceCheckpoints.cpp
  Loops/SeparatePatches.cpp
  Loops/SimplifyLoops.cpp
  Transforms/CheckModel.cpp
  Transforms/ChooseFormulas.cpp
  Transforms/Curvature.cpp
  Transforms/Differentiate.cpp
  Transforms/Expand.cpp
  Transforms/ExpandComplex.cpp
  Transforms/ExpandDerivatives.cpp
  Transforms/ExpandMaxima.cpp
  Transforms/ExtractDiagonal.cpp
  Transforms/ExtractGradient.cpp
  Transforms/ExtractFit.cpp
  Transforms/ExtractNormal.cpp
  Transforms/ExtractPenalty.cpp
  Transforms/ExtractStep.cpp
  Transforms/LaneModel.cpp
  Transforms/Problems.cpp
  Transforms/Sensitivity.cpp
  Transforms/GradientPipeline.cpp
  Transforms/Residuals.cpp
  Transforms/Structure.cpp
  Transforms/UserRules.cpp)

# MLIR ships the PDLL compiler only as a program.
set_source_files_properties(Transforms/UserRules.cpp TARGET_DIRECTORY CELCompiler
  PROPERTIES COMPILE_DEFINITIONS CEL_PDLL="${LLVM_TOOLS_BINARY_DIR}/mlir-pdll")
