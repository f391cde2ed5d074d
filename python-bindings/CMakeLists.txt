set(Python_ROOT_DIR ${PROJECT_SOURCE_DIR}/.venv)
find_package(Python 3.11 COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  message(WARNING "Not building the Python package. "
    "Set Python_EXECUTABLE to a Python that has nanobind.")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/cel)

nanobind_add_module(_native NOMINSIZE
  native/Arrays.cpp native/Empty.cpp native/Interpret.cpp native/Module.cpp
  native/Program.cpp)
target_link_libraries(_native PRIVATE CELCompiler CELRuntime)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
install(TARGETS _native LIBRARY DESTINATION cel)

# Links, so that an edit to the Python source needs no build.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cel cel/*)
list(REMOVE_ITEM sources __pycache__)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cel/${source} ${package}/${source} SYMBOLIC)
endforeach()
