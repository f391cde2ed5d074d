# find_package(CEL) defines CEL::Runtime and, where the compiler is installed too, the rest of
# what docs/deploying.md lists. The components are Runtime and Compiler.

get_filename_component(CEL_PREFIX "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

if(NOT TARGET CEL::Runtime)
  add_library(CEL::Runtime SHARED IMPORTED GLOBAL)
  # Kernels call libm, and through it libmvec.
  set_target_properties(CEL::Runtime PROPERTIES
    IMPORTED_LOCATION "${CEL_PREFIX}/lib/libCELRuntime.so"
    IMPORTED_SONAME libCELRuntime.so
    INTERFACE_INCLUDE_DIRECTORIES "${CEL_PREFIX}/include"
    INTERFACE_LINK_LIBRARIES m)
endif()
set(CEL_Runtime_FOUND TRUE)

include("${CMAKE_CURRENT_LIST_DIR}/CELCompiler.cmake" OPTIONAL RESULT_VARIABLE CEL_Compiler_FOUND)

foreach(_cel_component IN LISTS CEL_FIND_COMPONENTS)
  if(CEL_FIND_REQUIRED_${_cel_component} AND NOT CEL_${_cel_component}_FOUND)
    set(CEL_FOUND FALSE)
    set(CEL_NOT_FOUND_MESSAGE "${CEL_PREFIX} has no component ${_cel_component}")
  endif()
endforeach()
