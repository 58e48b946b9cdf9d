if(NOT TOKENDRAW_TOOLS)
  return()
endif()

# The packaged llama.cpp runs 8-bit weights several times faster than f16.
set(model ${CMAKE_CURRENT_BINARY_DIR}/distilgpt2-q8_0.gguf)
add_test(NAME llama-model
  COMMAND llama-quantize ${TOKENDRAW_CACHE_DIR}/models/distilbert--distilgpt2.gguf ${model} Q8_0)
set_tests_properties(llama-model PROPERTIES FIXTURES_SETUP llama-model)

tokendraw_test(llama-adapter adapter_test.cpp audit_test.cpp context_test.cpp draft_test.cpp
  graph_test.cpp
  LINK tokendraw-audit tokendraw-tools)
target_compile_definitions(test-llama-adapter PRIVATE TOKENDRAW_MODEL="${model}")
set_tests_properties(llama-adapter PROPERTIES FIXTURES_REQUIRED llama-model)

add_custom_target(llama-tests DEPENDS tokendraw_products test-llama-adapter example-llama-cpp)

# Mesa's software device, which ggml lists only when told to. It is skipped where there is none.
add_test(NAME llama-vulkan COMMAND test-llama-adapter --gtest_filter=Graph.*)
set_tests_properties(llama-vulkan PROPERTIES SKIP_REGULAR_EXPRESSION "ggml has none named"
  ENVIRONMENT "GGML_VK_VISIBLE_DEVICES=0;TOKENDRAW_TEST_DEVICE=Vulkan0")

if(TARGET tokendraw-dropin)
  add_executable(test-llama-dropin dropin_test.cpp dropin_draws_test.cpp)
  target_link_libraries(test-llama-dropin
    PRIVATE tokendraw-gtest tokendraw-llama-stock ${CMAKE_DL_LIBS})
  target_compile_definitions(test-llama-dropin PRIVATE TOKENDRAW_MODEL="${model}")
  add_test(NAME llama-dropin COMMAND tokendraw-cli exec -- $<TARGET_FILE:test-llama-dropin>)
  set_tests_properties(llama-dropin PROPERTIES FIXTURES_REQUIRED llama-model)
  add_dependencies(llama-tests test-llama-dropin)
  set(programs commands exec server)
else()
  set(programs commands)
endif()

cmake_path(GET LLAMA_INCLUDE_DIR PARENT_PATH llama_prefix)
foreach(name IN LISTS programs)
  add_test(NAME llama-${name}
    COMMAND pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py)
  set_property(TEST llama-${name} PROPERTY ENVIRONMENT
    TOKENDRAW=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tokendraw TOKENDRAW_MODEL=${model}
    LLAMA_PREFIX=${llama_prefix} PYTHONPATH=${PROJECT_SOURCE_DIR}/scripts)
  set_tests_properties(llama-${name} PROPERTIES FIXTURES_REQUIRED llama-model)
endforeach()
