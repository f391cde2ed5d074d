# cel_layer(NAME FOLDERS folder... [DEPENDS layer...])
#
# Makes the library CEL<NAME> of those folders of lib, whose public headers are in the same folders
# of include/cel. A layer can only depend on earlier ones, so there is no cycle. The test `layers`
# checks each #include against these declarations.
function(cel_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "FOLDERS;DEPENDS")
  set(target CEL${name})
  if(NOT TARGET ${target})
    list(TRANSFORM ARG_FOLDERS APPEND /*.cpp OUTPUT_VARIABLE patterns)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
    add_library(${target} STATIC ${sources})
    add_dependencies(${target} cel-headers)
    target_compile_options(${target} PRIVATE -fno-exceptions
      "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>")
    target_link_libraries(${target} INTERFACE ${CEL_MLIR_LIBRARIES})
    # The first layer precompiles MLIR's headers for all of them.
    get_property(earlier GLOBAL PROPERTY CEL_LAYERS)
    if(earlier)
      list(GET earlier 0 first)
      target_precompile_headers(${target} REUSE_FROM ${first})
    else()
      target_precompile_headers(${target} PRIVATE Precompiled.h)
    endif()
    set_property(GLOBAL APPEND PROPERTY CEL_LAYERS ${target})
  endif()
  foreach(layer IN LISTS ARG_DEPENDS)
    if(NOT TARGET CEL${layer})
      message(FATAL_ERROR "The layer ${name} depends on ${layer}, which is not below it")
    endif()
    target_link_libraries(${target} PUBLIC CEL${layer})
  endforeach()
  file(APPEND ${CEL_LAYER_LIST} "${name}:${ARG_FOLDERS}:${ARG_DEPENDS}\n")
endfunction()

set(CEL_LAYER_LIST ${PROJECT_BINARY_DIR}/layers.txt)
file(WRITE ${CEL_LAYER_LIST} "")
