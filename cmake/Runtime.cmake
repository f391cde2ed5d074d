# Lays out build/runtime as a relocatable prefix with all that a C program needs. The Python
# package carries it, and `export` copies it.

set(CEL_RUNTIME_PREFIX ${PROJECT_BINARY_DIR}/runtime)
set(config ${CEL_RUNTIME_PREFIX}/lib/cmake/CEL)

include(CMakePackageConfigHelpers)
foreach(header include/cel-c/Runtime.h include/cel-c/Solvers.h)
  configure_file(${header} ${CEL_RUNTIME_PREFIX}/${header} COPYONLY)
endforeach()
configure_file(cmake/CELConfig.cmake ${config}/CELConfig.cmake COPYONLY)
write_basic_package_version_file(${config}/CELConfigVersion.cmake COMPATIBILITY SameMajorVersion)

include(cmake/Licenses.cmake)
set(licenses ${CEL_RUNTIME_PREFIX}/share/licenses)
cel_copy_license(${licenses} CEL ${PROJECT_SOURCE_DIR}/LICENSE)

# Two copies of libomp that meet in one process abort it, and MKL and PyTorch may bring their own
# at any time. They find each other by a key, so ours gets another key and another file name, of
# the same lengths. A libomp that the process has already made global is still the one used.
#
# libomp also aborts on odd values of OMP_STACKSIZE and GOMP_CPU_AFFINITY, which kernels have no
# use for, so those get names that no shell can set.
if(CEL_RUNTIME_ONLY)
  add_library(CELOpenMP INTERFACE)
else()
  # The soname is libomp.so.5 in Debian's build, and libomp.so in upstream's and conda-forge's.
  find_file(CEL_LIBOMP NAMES libomp.so.5 libomp.so
    PATHS ${LLVM_LIBRARY_DIR} NO_DEFAULT_PATH REQUIRED)
  cmake_path(GET CEL_LIBOMP EXTENSION suffix)
  set(copy ${CEL_RUNTIME_PREFIX}/lib/celomp${suffix})
  add_custom_command(OUTPUT ${copy} DEPENDS ${CEL_LIBOMP} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
      sed "s/libomp[.]so/celomp.so/g; s/__KMP_REGISTERED_LIB/__CEL_REGISTERED_LIB/g"
      ${CEL_LIBOMP} | env LC_ALL=C
      sed "s/MP_STACKSIZE/MP-STACKSIZE/g; s/MP_CPU_AFFINITY/MP-CPU-AFFINITY/g"
      > ${copy})
  add_custom_target(cel-openmp DEPENDS ${copy})
  add_library(CELOpenMP SHARED IMPORTED GLOBAL)
  set_target_properties(CELOpenMP PROPERTIES
    IMPORTED_LOCATION ${copy} IMPORTED_SONAME celomp${suffix})
  add_dependencies(CELOpenMP cel-openmp)
  cel_copy_package_license(${licenses} libomp libomp5* llvm-openmp)
  configure_file(cmake/OpenMPNotice.txt ${licenses}/libomp/NOTICE COPYONLY)
endif()

add_library(CELRuntimeShared SHARED $<TARGET_OBJECTS:CELRuntime>)
set_target_properties(CELRuntimeShared PROPERTIES
  OUTPUT_NAME CELRuntime INSTALL_RPATH $ORIGIN LIBRARY_OUTPUT_DIRECTORY ${CEL_RUNTIME_PREFIX}/lib)
target_link_libraries(CELRuntimeShared PRIVATE CELOpenMP CELRuntime)
target_link_options(CELRuntimeShared PRIVATE LINKER:--as-needed,--no-undefined
  LINKER:--version-script,${PROJECT_SOURCE_DIR}/cmake/Runtime.map)

if(SKBUILD)
  install(DIRECTORY ${CEL_RUNTIME_PREFIX}/ DESTINATION cel/.runtime)
else()
  install(DIRECTORY ${CEL_RUNTIME_PREFIX}/ DESTINATION .)
endif()
