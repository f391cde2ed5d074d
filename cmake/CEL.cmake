list(APPEND CMAKE_MODULE_PATH ${MLIR_CMAKE_DIR} ${LLVM_CMAKE_DIR})
include(TableGen)
include(AddLLVM)
include(AddMLIR)

include_directories(${PROJECT_SOURCE_DIR}/include)
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/include ${MLIR_INCLUDE_DIRS})
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
endif()

add_custom_target(cel-headers)

# cel_tablegen(FILE.td OUTPUT "FLAGS" [OUTPUT "FLAGS"]...)
function(cel_tablegen source)
  set(LLVM_TARGET_DEFINITIONS ${source})
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    cmake_path(GET output PARENT_PATH folder)
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${folder})
    mlir_tablegen(${output} ${flags})
  endwhile()
  string(MAKE_C_IDENTIFIER "gen-${source}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(cel-headers ${target})
endfunction()

# Programs find libMLIR through a folder that holds nothing else.
get_target_property(CEL_MLIR_LIBRARY MLIR LOCATION)
cmake_path(GET CEL_MLIR_LIBRARY FILENAME CEL_MLIR_SONAME)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cel)
file(CREATE_LINK ${CEL_MLIR_LIBRARY} ${PROJECT_BINARY_DIR}/lib/cel/${CEL_MLIR_SONAME} SYMBOLIC)
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/cel)
add_library(CELSharedMLIR INTERFACE)
target_link_libraries(CELSharedMLIR INTERFACE MLIR LLVM)

# A target with the property CEL_STATIC carries the parts of MLIR and LLVM that it uses. These are
# files, because some of the targets depend on the shared libraries, or on Z3 and Polly.
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
add_library(CELStaticMLIR INTERFACE)
target_link_libraries(CELStaticMLIR INTERFACE ${archives} ZLIB::ZLIB zstd::libzstd_static)
target_link_options(CELStaticMLIR INTERFACE LINKER:--gc-sections,--exclude-libs,ALL)
set(CEL_MLIR_LIBRARIES $<IF:$<BOOL:$<TARGET_PROPERTY:CEL_STATIC>>,CELStaticMLIR,CELSharedMLIR>)
