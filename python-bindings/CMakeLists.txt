set(Python_ROOT_DIR ${PROJECT_SOURCE_DIR}/.venv)
find_package(Python 3.11 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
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

# A wheel that Python 3.12 or later builds serves all of those. Python 3.11 needs its own.
nanobind_add_module(_native NOMINSIZE STABLE_ABI
  native/Arrays.cpp native/Empty.cpp native/Interpret.cpp native/Module.cpp
  native/Program.cpp native/Solve.cpp)
target_sources(_native PRIVATE native/Compile.cpp native/Describe.cpp native/Export.cpp native/Gpu.cpp native/Jit.cpp native/Signature.cpp)
target_link_libraries(_native PRIVATE CELOpenMP CELCompiler CELRuntime)
target_link_options(_native PRIVATE LINKER:--as-needed)
add_dependencies(_native CELRuntimeShared)
set_target_properties(_native PROPERTIES
  CEL_STATIC ON INSTALL_RPATH $ORIGIN/.runtime/lib LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION cel)

  # User rules need mlir-pdll. Debian's names large libraries, of which it uses nothing; running
  # the copy shows that this is still so.
  find_program(PATCHELF patchelf REQUIRED NO_CACHE)
  set(unused libLLVM.so.22.1 libz3.so.4 libzstd.so.1)
  list(TRANSFORM unused PREPEND "--remove-needed;")
  add_custom_command(TARGET _native POST_BUILD
    COMMAND ${PATCHELF} ${unused} --output mlir-pdll ${LLVM_TOOLS_BINARY_DIR}/mlir-pdll
    COMMAND env LD_BIND_NOW=1 ./mlir-pdll --version)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/mlir-pdll DESTINATION cel)

  # LLVM's covers MLIR, but not the code of others that LLVM's headers give notice of.
  set(licenses ${CMAKE_CURRENT_BINARY_DIR}/licenses)
  cel_copy_package_license(${licenses} LLVM llvm-22-dev llvmdev)
  cel_extract_license(${licenses} ConvertUTF ${LLVM_INCLUDE_DIR}/llvm/Support/ConvertUTF.h)
  cel_extract_license(${licenses} xxHash ${LLVM_INCLUDE_DIR}/llvm/Support/xxhash.h)
  cel_copy_package_license(${licenses} zlib zlib1g-dev zlib)
  cel_copy_package_license(${licenses} zstd libzstd-dev zstd-static)
  cel_copy_license(${licenses} nanobind ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
  cel_extract_license(${licenses} robin-map ${NB_DIR}/ext/robin_map/include/tsl/robin_map.h)
  install(DIRECTORY ${licenses} DESTINATION ${SKBUILD_METADATA_DIR})
  install(DIRECTORY ${CEL_RUNTIME_PREFIX}/share/licenses/ DESTINATION ${SKBUILD_METADATA_DIR}/licenses)
endif()

# Links, so that an edit to the Python source needs no build.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/cel cel/*)
list(REMOVE_ITEM sources __pycache__)
file(MAKE_DIRECTORY ${package})
file(CREATE_LINK ${CEL_RUNTIME_PREFIX} ${package}/.runtime SYMBOLIC)
foreach(source IN LISTS sources)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/cel/${source} ${package}/${source} SYMBOLIC)
endforeach()
