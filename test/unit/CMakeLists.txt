find_package(GTest)
if(NOT GTest_FOUND OR SKBUILD)
  return()
endif()

add_executable(cel-runtime-tests ExecutorTest.cpp InstanceTest.cpp SolverTest.cpp)
target_link_libraries(cel-runtime-tests PRIVATE CELRuntime)

# The executor's tests again, on a copy of the runtime built with ThreadSanitizer.
get_target_property(sources CELRuntime SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/lib/Runtime/)
add_executable(cel-runtime-races ExecutorTest.cpp ${sources})
target_compile_options(cel-runtime-races PRIVATE -fsanitize=thread)
target_link_options(cel-runtime-races PRIVATE -fsanitize=thread)

find_package(OpenMP REQUIRED COMPONENTS CXX)
foreach(test cel-runtime-tests cel-runtime-races)
  target_include_directories(${test} PRIVATE ${PROJECT_SOURCE_DIR}/lib)
  target_link_libraries(${test} PRIVATE GTest::gtest_main OpenMP::OpenMP_CXX)
  add_test(NAME ${test} COMMAND ${test})
  # More threads than most machines have cores, to vary the interleavings.
  set_tests_properties(${test} PROPERTIES TIMEOUT 300
    ENVIRONMENT "OMP_NUM_THREADS=8;TSAN_OPTIONS=ignore_noninstrumented_modules=1")
endforeach()

# Some containers randomise addresses more than the sanitizer can bear.
set_tests_properties(cel-runtime-races PROPERTIES
  SKIP_REGULAR_EXPRESSION "incompatible memory layout|unexpected memory mapping")

add_executable(cel-device-math-tests DeviceMathTest.cpp)
target_include_directories(cel-device-math-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(cel-device-math-tests PRIVATE CELDeviceMath GTest::gtest_main)
add_test(NAME cel-device-math-tests COMMAND cel-device-math-tests)

# Linking the stand-in driver makes it the libcuda.so.1 that the runtime opens.
add_executable(cel-gpu-runtime-tests GpuTest.cpp)
target_include_directories(cel-gpu-runtime-tests PRIVATE ${PROJECT_SOURCE_DIR}/lib)
target_link_libraries(cel-gpu-runtime-tests PRIVATE CELRuntime cel-stand-in GTest::gtest_main)
set_target_properties(cel-gpu-runtime-tests PROPERTIES INSTALL_RPATH $ORIGIN/../test/gpu)
add_test(NAME cel-gpu-runtime-tests COMMAND cel-gpu-runtime-tests)
