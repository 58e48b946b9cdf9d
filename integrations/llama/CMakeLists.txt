# Without TOKENDRAW_LLAMA, this builds only the drop-in, for the command's `exec`.
if(TOKENDRAW_LLAMA)
  # llama.cpp's own CMake package demands the SDK of every back end that it was built with.
  find_path(LLAMA_INCLUDE_DIR llama.h REQUIRED)
elseif(NOT LLAMA_INCLUDE_DIR)
  include(${PROJECT_SOURCE_DIR}/cmake/llama_headers.cmake)
endif()
add_library(llama_cpp_headers INTERFACE)
target_include_directories(llama_cpp_headers SYSTEM INTERFACE ${LLAMA_INCLUDE_DIR})
# Highway's folder may hold another llama.cpp, as a conda environment may. Links to the chosen one's
# headers come before every system folder.
get_target_property(hwy_include hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
if(EXISTS "${hwy_include}/llama.h" AND NOT hwy_include PATH_EQUAL LLAMA_INCLUDE_DIR)
  set(chosen ${CMAKE_CURRENT_BINARY_DIR}/chosen)
  file(MAKE_DIRECTORY ${chosen})
  file(GLOB headers RELATIVE ${LLAMA_INCLUDE_DIR}
    ${LLAMA_INCLUDE_DIR}/llama*.h ${LLAMA_INCLUDE_DIR}/ggml*.h ${LLAMA_INCLUDE_DIR}/gguf.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${LLAMA_INCLUDE_DIR}/${header} ${chosen}/${header} SYMBOLIC)
  endforeach()
  target_include_directories(llama_cpp_headers INTERFACE ${chosen})
endif()
target_include_directories(llama_cpp_headers INTERFACE
  ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/include)
# Later builds deprecate llama_decode in favour of a call that build 9222 lacks.
target_compile_options(llama_cpp_headers INTERFACE -Wno-deprecated-declarations)

# What the adapter and the drop-in share. It links no libllama, because the drop-in must not.
add_library(tokendraw-llama-core OBJECT
  adapter/host.cpp adapter/chain_member.cpp adapter/pack.cpp
  adapter/vocabulary.cpp graph/cuts.cpp graph/edits.cpp graph/graph.cpp graph/plan.cpp
  output_layer/output_nodes.cpp output_layer/q8_0.cpp output_layer/reader.cpp)
target_link_libraries(tokendraw-llama-core PUBLIC llama_cpp_headers tokendraw PRIVATE hwy::hwy)

set_source_files_properties(adapter/pack.cpp PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  add_subdirectory(dropin)
endif()

if(NOT TOKENDRAW_LLAMA)
  return()
endif()

add_library(llama_cpp INTERFACE)
target_link_libraries(llama_cpp INTERFACE llama_cpp_headers)
foreach(name llama ggml ggml-base)
  find_library(${name}_LIBRARY ${name} REQUIRED)
  target_link_libraries(llama_cpp INTERFACE ${${name}_LIBRARY})
endforeach()

add_library(tokendraw-llama SHARED adapter/adapter.cpp adapter/draft.cpp adapter/head.cpp)
add_library(tokendraw::llama ALIAS tokendraw-llama)
target_link_libraries(tokendraw-llama PUBLIC llama_cpp tokendraw PRIVATE tokendraw-llama-core)
set_target_properties(tokendraw-llama-core tokendraw-llama PROPERTIES CXX_VISIBILITY_PRESET hidden)
add_dependencies(tokendraw_products tokendraw-llama)
set_target_properties(tokendraw-llama PROPERTIES
  INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN> INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tokendraw-llama)
install(DIRECTORY include/tokendraw TYPE INCLUDE)

# llama.cpp's own samplers and a graph without a model, for commands, tests and benchmarks.
add_library(tokendraw-llama-stock STATIC stock/chain.cpp device/device.cpp)
target_link_libraries(tokendraw-llama-stock PUBLIC llama_cpp tokendraw)
# The loop that fills llama.cpp's candidate array takes a third longer where it spans two cache
# lines, which would flatter us in the benchmarks.
target_compile_options(tokendraw-llama-stock PRIVATE -falign-loops=64)

add_library(tokendraw-audit STATIC
  audit/audit.cpp audit/cases.cpp audit/expected.cpp audit/report_json.cpp audit/report_text.cpp
  audit/reproduction.cpp audit/subjects.cpp)
target_link_libraries(tokendraw-audit
  PUBLIC tokendraw-llama tokendraw-llama-stock PRIVATE nlohmann_json::nlohmann_json tokendraw-reference)
# Its time goes into llama.cpp and sorting, and this halves the time to compile.
target_compile_options(tokendraw-audit PRIVATE -O1)

if(TOKENDRAW_EXAMPLES)
  add_executable(example-llama-cpp ${PROJECT_SOURCE_DIR}/examples/llama_cpp/main.cpp)
  target_link_libraries(example-llama-cpp PRIVATE tokendraw::llama)
endif()
