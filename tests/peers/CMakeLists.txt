if(TARGET tokendraw-llama)
  tokendraw_test(peer-llama-cpp llama_cpp_test.cpp vocabularies_test.cpp
    LINK tokendraw-llama tokendraw-llama-stock GTest::gmock nlohmann_json::nlohmann_json)
  target_include_directories(test-peer-llama-cpp PRIVATE ${PROJECT_SOURCE_DIR}/src)
  file(READ ${PROJECT_SOURCE_DIR}/scripts/pins/llama-source.txt pin)
  string(REGEX MATCH "==([0-9.]+)" pin "${pin}")
  target_compile_definitions(test-peer-llama-cpp PRIVATE
    TOKENDRAW_VOCABULARIES="${TOKENDRAW_CACHE_DIR}/llama-source-${CMAKE_MATCH_1}/models"
    TOKENDRAW_MODEL="${TOKENDRAW_CACHE_DIR}/models/HuggingFaceTB--SmolLM2-135M-Instruct.gguf")
endif()

if(TOKENDRAW_TOOLS)
  add_test(NAME peer-transformers
    COMMAND pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_transformers.py)
  set_tests_properties(peer-transformers PROPERTIES
    ENVIRONMENT TOKENDRAW=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/tokendraw)
endif()
