# Copies the licences of what CEL's binaries carry, each to FOLDER/LIBRARY.

# cel_copy_license(FOLDER LIBRARY GLOB) takes the file that Debian or pip installed. On another
# system, set CEL_LICENSE_<LIBRARY>.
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
