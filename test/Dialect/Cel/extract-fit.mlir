// RUN: cel-opt %s --cel-find-structure | FileCheck %s --check-prefix=WORDS
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-fit | cel-opt --cel-check-model | FileCheck %s --check-prefix=FIT
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-step | cel-opt --cel-check-model | FileCheck %s --check-prefix=STEP
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-normal | cel-opt --cel-check-model | FileCheck %s --check-prefix=NORMAL
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-adjoint | cel-opt --cel-find-structure | FileCheck %s --check-prefix=ADJOINT
// RUN: cel-opt %s --cel-find-structure | cel-opt --cel-extract-sensitivity=parameters=1 | FileCheck %s --check-prefix=SENSITIVITY
// RUN: not cel-opt %s --cel-find-structure --cel-extract-sensitivity=parameters=0 2>&1 | FileCheck %s --check-prefix=VARIABLE

// WORDS: "independent", "batched", "scored"]

// The times are the same for all problems, so they get no block.
// FIT: tensor<1x64xf32> {cel.variable = "cel.lanes.0:rate"}
// FIT-SAME: tensor<3x64xf32> {cel.variable = "cel.lanes..0:data"})
// FIT-SAME: -> (tensor<64xf32>,

// STEP: func @model(%arg0: tensor<1x64xf32> {cel.variable = "cel.trial"}
// STEP-NOT: cel.exp

// NORMAL: "cel.damping"{{.*}}"cel.previous"{{.*}}"cel.metric.0"{{.*}}"cel.direction.0"
// NORMAL-SAME: -> (tensor<f64>, tensor<f64>, tensor<f64>, tensor<100xf32>, tensor<100xf32>, tensor<100xf32>)

// ADJOINT: {cel.parameter = "cel.point.rate"}{{.*}}{cel.variable = "rate"}
// ADJOINT-SAME: cel.structure = ["quadratic"

// SENSITIVITY: {cel.variable = "cel.adjoint.rate"}) -> tensor<3xf32>
// VARIABLE: argument 0 is not a real or complex parameter
func.func @model(%rate: tensor<100xf32> {cel.variable = "rate"},
                 %times: tensor<3xf32> {cel.parameter = "times"},
                 %data: tensor<3x100xf32> {cel.parameter = "data"})
    -> tensor<f32> attributes {cel.objective} {
  %r = cel.broadcast %rate axes [1] : tensor<100xf32> -> tensor<3x100xf32>
  %t = cel.broadcast %times axes [0] : tensor<3xf32> -> tensor<3x100xf32>
  %rt = cel.mul %r, %t : tensor<3x100xf32>
  %model = cel.exp %rt : tensor<3x100xf32>
  %residual = cel.sub %model, %data : tensor<3x100xf32>
  %f = cel.dot %residual, %residual : tensor<3x100xf32>
  return %f : tensor<f32>
}
