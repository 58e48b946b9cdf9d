file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
add_executable(tokendraw-bench ${bench_sources})
target_link_libraries(tokendraw-bench PRIVATE tokendraw-tools tokendraw-cli11)
set_source_files_properties(main.cpp report.cpp page.cpp chart.cpp wide.cpp wide_steps.cpp
  wide_serving.cpp PROPERTIES COMPILE_OPTIONS -Og)
set_property(SOURCE wide_serving.cpp PROPERTY COMPILE_DEFINITIONS
  TOKENDRAW_COMMAND="$<TARGET_FILE:tokendraw-cli>")
add_dependencies(tokendraw-bench tokendraw-cli)

target_sources(tokendraw-bench PRIVATE ../integrations/llama/head/q8_0.cpp)

# The llama.cpp suite opens the drop-in, and starts servers with and without it.
cmake_path(GET LLAMA_INCLUDE_DIR PARENT_PATH llama_prefix)
set(server_bench ${TOKENDRAW_INTERPRETER} ${PROJECT_SOURCE_DIR}/scripts/bench_server.py
  ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tokendraw ${llama_prefix}/bin/llama-server
  ${TOKENDRAW_CACHE_DIR}/models/distilbert--distilgpt2.gguf)
list(JOIN server_bench "' '" server_bench)
set(dropin "")
if(TARGET tokendraw-dropin)
  set(dropin $<TARGET_FILE:tokendraw-dropin>)
  add_dependencies(tokendraw-bench tokendraw-dropin)
endif()
set_property(SOURCE llama_cpp.cpp llama_routes.cpp PROPERTY COMPILE_DEFINITIONS
  TOKENDRAW_DROPIN="${dropin}" TOKENDRAW_SERVER_BENCH="'${server_bench}'")
target_link_libraries(tokendraw-bench PRIVATE ${CMAKE_DL_LIBS})
