# cmake -S . -B build -DEXPORTED=DIRECTORY && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(Reconstruct LANGUAGES C)
set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)

set(EXPORTED exported CACHE PATH "The folder that export.py wrote")
include(${EXPORTED}/brain.cmake)

add_executable(reconstruct reconstruct.c)
target_link_libraries(reconstruct PRIVATE brain::program)
