tokendraw_test(cpu cpu_targets_test.cpp LINK tokendraw-backend-suite)
tokendraw_test(draw draw_test.cpp numeric_test.cpp streams_test.cpp work_test.cpp)
target_include_directories(test-draw PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(test-draw PRIVATE -ffp-contract=off -fno-strict-aliasing)
tokendraw_test(scale scale_test.cpp LINK GTest::gmock)

tokendraw_test(speculation block_test.cpp speculation_test.cpp LINK GTest::gmock)
target_include_directories(test-speculation PRIVATE ${PROJECT_SOURCE_DIR}/src)

tokendraw_test(request request_test.cpp cases_test.cpp docs_test.cpp
  LINK GTest::gmock nlohmann_json::nlohmann_json)
target_include_directories(test-request PRIVATE ${PROJECT_SOURCE_DIR}/src)

# A machine that only checks a back end may lack RapidCheck.
find_package(rapidcheck CONFIG QUIET)
if(rapidcheck_FOUND)
  target_sources(test-request PRIVATE request_property_test.cpp)
  target_link_libraries(test-request PRIVATE rapidcheck)
  set_tests_properties(request PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=3000")
endif()
