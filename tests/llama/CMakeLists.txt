if(NOT TOKENDRAW_TOOLS)
  return()
endif()

# The packaged llama.cpp runs 8-bit weights several times faster than f16.
set(model ${CMAKE_CURRENT_BINARY_DIR}/distilgpt2-q8_0.gguf)
set(f16_model ${TOKENDRAW_CACHE_DIR}/models/distilbert--distilgpt2.gguf)
add_test(NAME llama-model COMMAND llama-quantize ${f16_model} ${model} Q8_0)
set_tests_properties(llama-model PROPERTIES FIXTURES_SETUP llama-model)

tokendraw_test(llama-adapter adapter_test.cpp audit_test.cpp context_test.cpp draft_test.cpp
  graph_test.cpp
  LINK tokendraw-audit tokendraw-tools)
target_compile_definitions(test-llama-adapter PRIVATE TOKENDRAW_MODEL="${model}")
set_tests_properties(llama-adapter PROPERTIES FIXTURES_REQUIRED llama-model)

add_custom_target(llama-tests DEPENDS tokendraw_products test-llama-adapter example-llama-cpp)

option(TOKENDRAW_TEST_VULKAN "Test the ggml graph on Vulkan too; needs a Vulkan driver" OFF)
if(TOKENDRAW_TEST_VULKAN)
  # ggml lists Mesa's software device only when told to.
  add_test(NAME llama-vulkan COMMAND test-llama-adapter --gtest_filter=Graph.*)
  set_tests_properties(llama-vulkan PROPERTIES
    ENVIRONMENT "GGML_VK_VISIBLE_DEVICES=0;TOKENDRAW_TEST_DEVICE=Vulkan0")
endif()

if(TARGET tokendraw-dropin)
  # Two programs, because the drop-in treats one that runs a model differently.
  add_executable(test-llama-dropin dropin_test.cpp dropin_draws_test.cpp)
  add_executable(test-llama-plain-loop plain_loop_test.cpp)
  if(llama-common_LIBRARY)
    target_sources(test-llama-plain-loop PRIVATE tools_loop_test.cpp)
    target_link_libraries(test-llama-plain-loop PRIVATE ${llama-common_LIBRARY})
    target_compile_options(test-llama-plain-loop PRIVATE -O0)
  endif()
  foreach(name llama-dropin llama-plain-loop)
    target_link_libraries(test-${name} PRIVATE tokendraw-gtest tokendraw-tools ${CMAKE_DL_LIBS})
    target_compile_definitions(test-${name} PRIVATE TOKENDRAW_MODEL="${model}")
    add_test(NAME ${name} COMMAND tokendraw-cli exec -- $<TARGET_FILE:test-${name}>)
    set_tests_properties(${name} PROPERTIES FIXTURES_REQUIRED llama-model)
    add_dependencies(llama-tests test-${name})
  endforeach()
  set(programs commands exec front_settings front_transport front_watermark server
    server_head)
else()
  set(programs commands)
endif()

# Runs test_NAME.py with the programs and libraries of the llama.cpp in `prefix`.
function(tokendraw_llama_pytest test name prefix)
  add_test(NAME ${test}
    COMMAND pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_property(TEST ${test} PROPERTY ENVIRONMENT
    TOKENDRAW=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tokendraw TOKENDRAW_MODEL=${model}
    TOKENDRAW_F16_MODEL=${f16_model} TOKENDRAW_CACHE=${TOKENDRAW_CACHE_DIR}
    LLAMA_PREFIX=${prefix} PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts)
  set_tests_properties(${test} PROPERTIES FIXTURES_REQUIRED llama-model)
endfunction()

cmake_path(GET LLAMA_INCLUDE_DIR PARENT_PATH llama_prefix)
foreach(name IN LISTS programs)
  string(REPLACE _ - test llama-${name})
  tokendraw_llama_pytest(${test} ${name} ${llama_prefix})
  # The same drop-in must serve build 9222, whichever llama.h it was compiled with.
  if(name MATCHES "^(front_|server)" AND TOKENDRAW_OLD_LLAMA_PREFIX
      AND NOT TOKENDRAW_OLD_LLAMA_PREFIX PATH_EQUAL llama_prefix)
    tokendraw_llama_pytest(${test}-9222 ${name} ${TOKENDRAW_OLD_LLAMA_PREFIX})
  endif()
endforeach()
