# Copies the licences of what CEL's binaries carry, each to FOLDER/LIBRARY.

# cel_copy_license(FOLDER LIBRARY GLOB) takes the first file that matches, unless
# CEL_LICENSE_<LIBRARY> names another.
function(cel_copy_license folder library pattern)
  file(GLOB source ${pattern})
  if(CEL_LICENSE_${library})
    set(source ${CEL_LICENSE_${library}})
  elseif(NOT source)
    message(FATAL_ERROR "There is no ${pattern}. Set CEL_LICENSE_${library} to that licence's file.")
  endif()
  list(GET source 0 source)
  configure_file(${source} ${folder}/${library}/LICENSE COPYONLY)
endfunction()

# cel_copy_package_license(FOLDER LIBRARY DEBIAN_PACKAGE CONDA_PACKAGE) takes the licence of the
# package that installed the library.
function(cel_copy_package_license folder library debian_package conda_package)
  if(NOT CEL_CONDA_PREFIX)
    cel_copy_license(${folder} ${library} /usr/share/doc/${debian_package}/copyright)
    return()
  endif()
  # conda leaves licences in its package cache, which users clean, so the environment gets a copy.
  set(kept ${CEL_CONDA_PREFIX}share/cel-licenses/${conda_package})
  file(GLOB record ${CEL_CONDA_PREFIX}conda-meta/${conda_package}-[0-9]*.json)
  if(record AND NOT EXISTS ${kept})
    file(READ ${record} record)
    string(JSON package GET "${record}" extracted_package_dir)
    file(GLOB_RECURSE files ${package}/info/licenses/LICENSE*)
    file(COPY ${files} DESTINATION ${kept})
  endif()
  cel_copy_license(${folder} ${library} ${kept}/LICENSE*)
endfunction()

# cel_extract_license(FOLDER LIBRARY HEADER) takes the comments at the top of a C header, as far as
# the end of the one that holds the copyright.
function(cel_extract_license folder library header)
  file(READ ${header} text)
  string(FIND "${text}" "Copyright" start)
  string(SUBSTRING "${text}" ${start} -1 rest)
  string(FIND "${rest}" "*/" length)
  math(EXPR end "${start} + ${length} + 2")
  string(SUBSTRING "${text}" 0 ${end} notice)
  file(WRITE ${folder}/${library}/LICENSE "${notice}\n")
endfunction()
