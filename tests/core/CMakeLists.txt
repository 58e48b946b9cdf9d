tokendraw_test(cpu cpu_targets_test.cpp LINK tokendraw-backend-suite)
tokendraw_test(draw draw_test.cpp numeric_test.cpp streams_test.cpp work_test.cpp)
target_include_directories(test-draw PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(test-draw PRIVATE -ffp-contract=off -fno-strict-aliasing)
tokendraw_test(scale host_test.cpp saved_test.cpp scale_test.cpp LINK GTest::gmock)

tokendraw_test(speculation block_test.cpp speculation_test.cpp LINK GTest::gmock)
target_include_directories(test-speculation PRIVATE ${PROJECT_SOURCE_DIR}/src)

tokendraw_test(request breakers_test.cpp cases_test.cpp schema_test.cpp request_property_test.cpp
  request_test.cpp presets_test.cpp spelling_test.cpp
  LINK GTest::gmock nlohmann_json::nlohmann_json)
target_include_directories(test-request PRIVATE ${PROJECT_SOURCE_DIR}/src)

tokendraw_test(head head_test.cpp LINK GTest::gmock)
