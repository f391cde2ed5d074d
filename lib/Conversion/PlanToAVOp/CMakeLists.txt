target_sources(CELCompiler PRIVATE
  Arithmetic.cpp
  Builder.cpp
  Butterfly.cpp
  Check.cpp
  Evaluator.cpp
  Explain.cpp
  Index.cpp
  Kernel.cpp
  Layout.cpp
  Memory.cpp
  PlanToAVOp.cpp
  Prefetch.cpp
  RegisterTile.cpp
  Remainders.cpp
  Stage.cpp
  Sweep.cpp
  Trigonometry.cpp)
