add_subdirectory(Conversion)
add_subdirectory(Dialect/AVOp)
add_subdirectory(Dialect/Cel)
add_subdirectory(Dialect/Plan)
