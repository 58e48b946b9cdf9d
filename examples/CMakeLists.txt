add_executable(example-quick-start quick_start.cpp)
target_link_libraries(example-quick-start PRIVATE tokendraw::tokendraw)
