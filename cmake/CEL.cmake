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
    mlir_tablegen(${output} ${flags})
  endwhile()
  string(MAKE_C_IDENTIFIER "gen-${source}" target)
  add_custom_target(${target} DEPENDS ${TABLEGEN_OUTPUT})
  add_dependencies(cel-headers ${target})
endfunction()

if(SKBUILD)
  # A wheel carries the parts of MLIR that it uses, as libMLIR is not on the loader's path.
  # These are files, not targets, because some of the targets depend on libMLIR.
  file(GLOB CEL_MLIR_LIBRARIES ${LLVM_LIBRARY_DIR}/libMLIR*.a)
  add_link_options(LINKER:--exclude-libs,ALL)
else()
  # Programs find libMLIR through a folder that holds nothing else.
  set(CEL_MLIR_LIBRARIES MLIR)
  get_target_property(CEL_MLIR_LIBRARY MLIR LOCATION)
  cmake_path(GET CEL_MLIR_LIBRARY FILENAME CEL_MLIR_SONAME)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/deps)
  file(CREATE_LINK ${CEL_MLIR_LIBRARY} ${PROJECT_BINARY_DIR}/deps/${CEL_MLIR_SONAME} SYMBOLIC)
  add_link_options(LINKER:-rpath,${PROJECT_BINARY_DIR}/deps)
endif()

# The precompiled header holds absolute paths. With CCACHE_PCH_EXTSUM, ccache hashes this file in
# its place; the headers themselves are hashed with each source file.
file(CONFIGURE CONTENT "${LLVM_VERSION}"
  OUTPUT ${PROJECT_BINARY_DIR}/lib/CMakeFiles/CELCompiler.dir/cmake_pch.hxx.pch.sum)
