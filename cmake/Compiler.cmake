# The compiler as a shared library and as a plugin, and what `cmake --install` adds to the runtime.

# The shared runtime comes first, so that the static one stays out.
get_property(objects GLOBAL PROPERTY CEL_LAYERS)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(CELShared SHARED ${objects})
target_link_libraries(CELShared PRIVATE CELRuntimeShared CELCompiler)
target_link_options(CELShared PRIVATE LINKER:--as-needed,--no-undefined)

add_library(CELPlugin MODULE tools/cel-plugin/Plugin.cpp)
target_link_libraries(CELPlugin PRIVATE CELShared CELSharedMLIR)

set_target_properties(CELShared PROPERTIES OUTPUT_NAME CEL)
set_target_properties(CELPlugin PROPERTIES PREFIX "")
set_target_properties(CELShared CELPlugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH "$ORIGIN;$ORIGIN/cel;$ORIGIN/../runtime/lib")

# Ahead of the system's libomp, which then drops out.
set_property(TARGET cel-run PROPERTY LINK_LIBRARIES CELOpenMP CELCompiler)
target_link_options(cel-run PRIVATE LINKER:--as-needed)
set_property(TARGET cel-run APPEND PROPERTY INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../runtime/lib)

if(NOT SKBUILD)
  get_target_property(CEL_LLVM_LIBRARY LLVM LOCATION)
  configure_file(cmake/CELCompiler.cmake.in CELCompiler.cmake @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/CELCompiler.cmake DESTINATION lib/cmake/CEL)
  install(TARGETS CELShared CELPlugin cel-opt cel-run cel-translate LIBRARY DESTINATION lib)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/cel DESTINATION lib)
  install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
    FILES_MATCHING REGEX "[.](h|td|h[.]inc)$" PATTERN CMakeFiles EXCLUDE)
endif()
