cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES C CXX)
find_package(CEL 0.1 REQUIRED COMPONENTS Runtime Compiler)

set(model ${CMAKE_CURRENT_SOURCE_DIR}/../phase.mlir)
add_custom_command(OUTPUT phase.o phase.h checked.mlir DEPENDS ${model}
  COMMAND CEL::cel-translate --mlir-to-object ${model} -o phase.o
  COMMAND CEL::cel-translate --mlir-to-c-header ${model} -o phase.h
  COMMAND mlir-opt --load-dialect-plugin=${CEL_PLUGIN} ${model} -o checked.mlir)
add_executable(phase ../phase.c phase.o phase.h)
target_include_directories(phase PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(phase PRIVATE CEL::Runtime)

add_executable(embed embed.cpp)
target_link_libraries(embed PRIVATE CEL::Compiler)
