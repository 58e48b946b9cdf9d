file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
set(workload_sources inputs.cpp llama_routes.cpp steppers.cpp)
list(TRANSFORM workload_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM bench_sources ${workload_sources})
add_library(tokendraw-bench-workloads STATIC ${workload_sources})
target_include_directories(tokendraw-bench-workloads PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw-bench-workloads PUBLIC tokendraw-tools ${CMAKE_DL_LIBS})

add_executable(tokendraw-bench ${bench_sources})
target_link_libraries(tokendraw-bench PRIVATE tokendraw-bench-workloads tokendraw-cli11)
set_source_files_properties(main.cpp report.cpp page.cpp chart.cpp wide.cpp wide_steps.cpp
  wide_serving.cpp PROPERTIES COMPILE_OPTIONS -Og)
set_property(SOURCE wide_serving.cpp PROPERTY COMPILE_DEFINITIONS
  TOKENDRAW_COMMAND="$<TARGET_FILE:tokendraw-cli>")
add_dependencies(tokendraw-bench tokendraw-cli)

target_sources(tokendraw-bench PRIVATE ../integrations/llama/output_layer/q8_0.cpp)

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
set(loop_bench "")
if(TARGET tokendraw-dropin AND llama-common_LIBRARY)
  add_executable(tokendraw-bench-loop tools_loop/empty_model.cpp tools_loop/main.cpp)
  target_link_libraries(tokendraw-bench-loop PRIVATE tokendraw-bench-workloads ${llama-common_LIBRARY})
  target_compile_options(tokendraw-bench-loop PRIVATE -Og)
  add_dependencies(tokendraw-bench tokendraw-bench-loop)
  set(loop_bench "env 'LD_PRELOAD=${dropin}' '$<TARGET_FILE:tokendraw-bench-loop>'")
endif()
set_property(SOURCE llama_cpp.cpp llama_routes.cpp PROPERTY COMPILE_DEFINITIONS
  TOKENDRAW_DROPIN="${dropin}" TOKENDRAW_SERVER_BENCH="'${server_bench}'"
  TOKENDRAW_LOOP_BENCH="${loop_bench}")
