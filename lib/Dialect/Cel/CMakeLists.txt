target_sources(CELCompiler PRIVATE
  Interpreter.cpp
  Scalar.cpp
  Term.cpp
  IR/Adjoints.cpp
  IR/CelDialect.cpp
  IR/Derivatives.cpp
  IR/Rules.cpp
  IR/Simplify.cpp
  IR/Verifiers.cpp
  Transforms/CheckModel.cpp
  Transforms/Differentiate.cpp
  Transforms/Expand.cpp
  Transforms/ExpandComplex.cpp
  Transforms/ExtractGradient.cpp
  Transforms/GradientPipeline.cpp
  Transforms/Residuals.cpp)
