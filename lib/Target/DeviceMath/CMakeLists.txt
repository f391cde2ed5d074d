# What the headers need of a compiler. The exponent that is taken from a NaN may overflow.
set(flags -ffp-contract=off -fwrapv)
add_library(CELDeviceMath INTERFACE)
target_compile_options(CELDeviceMath INTERFACE ${flags})

# LLVM's own clang writes bitcode that this LLVM reads. Its driver is left out, because it would
# look for a CUDA toolkit and tie each function to that toolkit's version of PTX.
find_program(CEL_CLANG clang PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)
file(GLOB headers CONFIGURE_DEPENDS *.h *.def)
set(bitcode ${CMAKE_CURRENT_BINARY_DIR}/DeviceMath.bc)
set(bytes ${PROJECT_BINARY_DIR}/include/cel/Target/DeviceMath.inc)
add_custom_command(OUTPUT ${bytes} ${bitcode} DEPENDS Library.cc Embed.cmake ${headers} VERBATIM
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  COMMAND ${CEL_CLANG} -cc1 -triple nvptx64-nvidia-cuda -nostdsysteminc -std=c++20 -O2 -Wall ${flags}
    -fno-convergent-functions -discard-value-names -emit-llvm-bc Library.cc -o ${bitcode}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${bitcode} -DOUTPUT=${bytes} -P Embed.cmake)
add_custom_target(cel-device-math DEPENDS ${bytes})
add_dependencies(CELTarget cel-device-math)
