// RUN: cel-opt %s --cel-pipeline | FileCheck %s --implicit-check-not="{{(cel|plan|avop|affine|vector)\.[a-z_]+ %}}"
// RUN: cel-opt %s --cel-gradient-pipeline | cel-opt --plan-pipeline | cel-opt --cel-pipeline | FileCheck %s

// A hand-written objective, |mask (ft(x) - data)|^2, reaches the LLVM dialect.
// CHECK: llvm.func internal @transform
// CHECK: llvm.intr.fmuladd
!image = tensor<24x40xcomplex<f32>>
func.func @undersampled(%x: !image {cel.variable = "x"},
                        %data: !image {cel.parameter = "data"},
                        %mask: tensor<24x40xi1> {cel.parameter = "mask"})
    -> tensor<f32> attributes {cel.objective} {
  %spectrum = cel.ft %x axes [0, 1] centered : !image
  %misfit = cel.sub %spectrum, %data : !image
  %residual = cel.project %mask, %misfit : !image
  %value = cel.dot %residual, %residual : !image
  return %value : tensor<f32>
}
