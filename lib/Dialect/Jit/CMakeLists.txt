target_sources(CELCompiler PRIVATE
  Analysis/Cost.cpp
  Analysis/Dependence.cpp
  Analysis/Facts.cpp
  Analysis/Form.cpp
  Analysis/Loop.cpp
  IR/JitDialect.cpp
  Transforms/Assign.cpp
  Transforms/Checks.cpp
  Transforms/Expand.cpp
  Transforms/FormChunks.cpp
  Transforms/JitPipeline.cpp
  Transforms/Levels.cpp
  Transforms/Reorder.cpp
  Transforms/Scalars.cpp
  Transforms/Stream.cpp
  Transforms/Tile.cpp
  Transforms/Vectorize.cpp)
