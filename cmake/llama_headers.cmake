# Sets LLAMA_INCLUDE_DIR for a build that has no llama.cpp installed. The drop-in links none of it,
# and takes its headers from the pinned source.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${CMAKE_COMMAND} -E env TOKENDRAW_CACHE=${TOKENDRAW_CACHE_DIR}
    ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/llama_source.py
  OUTPUT_VARIABLE source OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(LLAMA_INCLUDE_DIR ${CMAKE_CURRENT_BINARY_DIR}/headers)
file(COPY ${source}/include/ ${source}/ggml/include/ DESTINATION ${LLAMA_INCLUDE_DIR})
