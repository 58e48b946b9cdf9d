if(NOT (TOKENDRAW_TOOLS AND TOKENDRAW_LLAMA AND TOKENDRAW_BENCH AND TOKENDRAW_EXAMPLES))
  return()
endif()

# The chat tests stand apart, so that a build against another llama.cpp can run them alone.
set(pytest ${TOKENDRAW_INTERPRETER} -m pytest -q -p no:cacheprovider)
add_test(NAME cli COMMAND ${pytest} --ignore test_chat.py --ignore test_jinja.py .)
add_test(NAME cli-chat COMMAND ${pytest} test_chat.py)
set(tests cli cli-chat)
if(llama-common_LIBRARY)
  add_test(NAME cli-jinja COMMAND ${pytest} test_jinja.py)
  list(APPEND tests cli-jinja)
endif()
set(environment
  TOKENDRAW_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} TOKENDRAW_CACHE=${TOKENDRAW_CACHE_DIR}
  TOKENDRAW_CMAKE=${CMAKE_COMMAND} TOKENDRAW_LLAMA_PREFIX=${LLAMA_INCLUDE_DIR}/..)
set_tests_properties(${tests} PROPERTIES
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} ENVIRONMENT "${environment}")
