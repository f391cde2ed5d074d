// RUN: cel-opt %s --split-input-file --cel-gradient-pipeline --plan-pipeline=vector-bits=256 --canonicalize \
// RUN:   | FileCheck %s --implicit-check-not=scatter --implicit-check-not=atomic --implicit-check-not="avop.buffer @temporary"

// The adjoint of r[i] = c[i] (2 u[i-1] - 3 u[i] + 4 u[i+1]), for 0 < i < n - 1,
// is one gather: a remainder at each end, and a core with no mask or branch.
// CHECK-LABEL: func @map(
// CHECK:      affine.for {{.*}}
// CHECK:        vector.maskedload
// CHECK:        vector.store
// CHECK-NEXT: }
// CHECK-NEXT: affine.for
// CHECK-NOT:    {{masked|select|cmp|\.if}}
// CHECK:        vector.store
// CHECK-NEXT: }
// CHECK-NEXT: affine.for
// CHECK:        vector.maskedload
// CHECK:        vector.store
// CHECK-NEXT: }
// CHECK-NEXT: return
!line = tensor<800xf32>
func.func @line(%u: !line {cel.variable = "u"}, %c: !line {cel.variable = "c"},
                %seed: !line {cel.variable = "seed"}) -> !line {
  %r = cel.stencil_zip %c, %u, %u, %u offsets [[0], [-1], [0], [1]] boundaries ["interior"]
      : !line, !line, !line, !line -> !line {
  ^bb0(%k: tensor<f32>, %left: tensor<f32>, %here: tensor<f32>, %right: tensor<f32>):
    %two = cel.constant 2.0 : tensor<f32>
    %three = cel.constant 3.0 : tensor<f32>
    %four = cel.constant 4.0 : tensor<f32>
    %0 = cel.mul %left, %two : tensor<f32>
    %1 = cel.mul %here, %three : tensor<f32>
    %2 = cel.mul %right, %four : tensor<f32>
    %3 = cel.sub %0, %1 : tensor<f32>
    %4 = cel.add %3, %2 : tensor<f32>
    %5 = cel.mul %k, %4 : tensor<f32>
    cel.yield %5 : tensor<f32>
  }
  %adjoint = cel.vjp %r wrt %u along %seed : !line wrt !line
  return %adjoint : !line
}

// -----

// In two dimensions, one test for each row sends the first and last elsewhere.
// CHECK-LABEL: func @map(
// CHECK:      affine.for
// CHECK:        affine.if
// CHECK:          vector.maskedload
// CHECK:          affine.for %{{.*}} = 1 to 10
// CHECK-NOT:        {{masked|select|cmp|\.if}}
// CHECK:            vector.store
// CHECK:        } else {
// CHECK-NEXT:     affine.for %{{.*}} = 0 to 10
// CHECK:            arith.select
!image = tensor<20x80xf32>
func.func @image(%u: !image {cel.variable = "u"}) -> !image {
  %r = cel.stencil_zip %u, %u offsets [[1, 0], [0, -1]] boundaries ["zero", "zero"]
      : !image, !image -> !image {
  ^bb0(%below: tensor<f32>, %left: tensor<f32>):
    %0 = cel.mul %below, %left : tensor<f32>
    cel.yield %0 : tensor<f32>
  }
  return %r : !image
}

// -----

// A row of two vectors has no core.
// CHECK-LABEL: func @map(
// CHECK: affine.for
// CHECK-NOT: affine.for
// CHECK: return
!short = tensor<16xf32>
func.func @short(%u: !short {cel.variable = "u"}) -> !short {
  %r = cel.stencil_zip %u, %u offsets [[9], [-9]] boundaries ["zero"] : !short, !short -> !short {
  ^bb0(%right: tensor<f32>, %left: tensor<f32>):
    %0 = cel.sub %right, %left : tensor<f32>
    cel.yield %0 : tensor<f32>
  }
  return %r : !short
}
