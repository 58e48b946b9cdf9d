file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
add_executable(tokendraw-bench ${bench_sources})
target_link_libraries(tokendraw-bench PRIVATE tokendraw-tools tokendraw-cli11)
set_source_files_properties(main.cpp report.cpp chart.cpp PROPERTIES COMPILE_OPTIONS -Og)
