add_executable(cel-opt cel-opt/cel-opt.cpp)
target_link_libraries(cel-opt PRIVATE CELCompiler)
