# An outside project: it knows tokendraw only as an installed package.
cmake_minimum_required(VERSION 3.24)
project(outside LANGUAGES CXX)

find_package(tokendraw 0.1 CONFIG REQUIRED)
add_executable(outside ../../examples/quick_start.cpp)
target_link_libraries(outside PRIVATE tokendraw::tokendraw)
