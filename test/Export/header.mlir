// RUN: cel-translate --mlir-to-c-header --name=scan %s -o %t.h
// RUN: FileCheck %s < %t.h
// RUN: %cc -fsyntax-only -x c %t.h
// RUN: %cc -fsyntax-only -x c++ -std=c++11 %t.h

// CHECK: extern const CelProgram scan_program;
// CHECK: #define SCAN_NUM_VARIABLES 1
// CHECK: #define SCAN_VARIABLE_image_INDEX 0
// CHECK-NEXT: #define SCAN_VARIABLE_image_NAME "image"
// CHECK-NEXT: #define SCAN_VARIABLE_image_TYPE CEL_C64
// CHECK-NEXT: #define SCAN_VARIABLE_image_RANK 2
// CHECK-NEXT: #define SCAN_VARIABLE_image_EXTENT0 3
// CHECK-NEXT: #define SCAN_VARIABLE_image_EXTENT1 5
// CHECK-NEXT: #define SCAN_VARIABLE_image_BYTES 120

// A name that is no identifier appears only inside a string.
// CHECK: #define SCAN_NUM_PARAMETERS 1
// CHECK: #define SCAN_PARAMETER_0_NAME "\052\057\042\012\043error \077\077\057\316\273"

// CHECK: #define SCAN_NUM_RESULTS 2
// CHECK: #define SCAN_RESULT_0_TYPE CEL_F64
// CHECK-NEXT: #define SCAN_RESULT_0_RANK 0
// CHECK: #define SCAN_RESULT_1_BYTES 120
!image = tensor<3x5xcomplex<f32>>
func.func @model(%x: !image {cel.variable = "image"},
                 %y: !image {cel.parameter = "*/\"\n#error ??/\CE\BB"})
    -> tensor<f32> attributes {cel.objective} {
  %value = cel.dot %x, %y : !image
  return %value : tensor<f32>
}
