configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

find_package(Python 3.11 COMPONENTS Interpreter)
if(Python_FOUND)
  add_test(NAME layers COMMAND ${Python_EXECUTABLE}
    ${PROJECT_SOURCE_DIR}/tools/layers.py ${PROJECT_BINARY_DIR}/layers.txt)
endif()

add_subdirectory(benchmarks)
add_subdirectory(gpu)
add_subdirectory(unit)
