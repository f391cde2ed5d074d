target_sources(CELCompiler PRIVATE
  Analysis/Access.cpp
  Analysis/Cost.cpp
  IR/PlanDialect.cpp
  Transforms/AssignLayouts.cpp
  Transforms/ChooseLanes.cpp
  Transforms/ExpandPrimes.cpp
  Transforms/FoldLines.cpp
  Transforms/FormStages.cpp
  Transforms/FuseLoops.cpp
  Transforms/HalveSpectra.cpp
  Transforms/HoistPrepare.cpp
  Transforms/PackSamples.cpp
  Transforms/PlanPipeline.cpp
  Transforms/PruneTransforms.cpp
  Transforms/Selection.cpp
  Transforms/SplitTransforms.cpp
  Transforms/Storage.cpp)
