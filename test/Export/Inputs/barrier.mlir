// sum(x - log x), whose minimum is 100 at x = 1.
!line = tensor<100xf64>
func.func @barrier(%x: !line {cel.variable = "x"}) -> tensor<f64> attributes {cel.objective} {
  %log = cel.log %x : !line
  %terms = cel.sub %x, %log : !line
  %value = cel.reduce %terms axes [0] : !line -> tensor<f64>
  return %value : tensor<f64>
}
