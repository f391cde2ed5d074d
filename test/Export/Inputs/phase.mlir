// |mask (ft(exp(i x)) - data)|^2, which phase.c computes again.
!real = tensor<12x20xf32>
!image = tensor<12x20xcomplex<f32>>
func.func @phase(%x: !real {cel.variable = "x"},
                 %data: !image {cel.parameter = "data"},
                 %mask: tensor<12x20xi1> {cel.parameter = "mask"})
    -> tensor<f32> attributes {cel.objective} {
  %zero = cel.constant 0.0 : !real
  %angle = cel.complex %zero, %x : !real
  %wave = cel.exp %angle : !image
  %spectrum = cel.ft %wave axes [0, 1] : !image
  %misfit = cel.sub %spectrum, %data : !image
  %residual = cel.project %mask, %misfit : !image
  %value = cel.dot %residual, %residual : !image
  return %value : tensor<f32>
}
