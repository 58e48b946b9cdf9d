add_library(tokendraw-device-suite OBJECT batch_test.cpp device_test.cpp drafts_test.cpp head_test.cpp
  long_history_test.cpp routes_test.cpp steering_test.cpp)
target_link_libraries(tokendraw-device-suite PUBLIC tokendraw-gtest GTest::gmock)

tokendraw_test(cuda-emulated emulated.cpp counts_test.cpp
  LINK tokendraw-device-suite tokendraw-backend-suite ${CMAKE_DL_LIBS})
target_include_directories(test-cuda-emulated PRIVATE ${PROJECT_SOURCE_DIR})

# Built, so that it stays compilable, but run only by scripts/check-gpu.sh.
if(TOKENDRAW_CUDA)
  find_package(CUDAToolkit REQUIRED)
  add_executable(test-cuda-gpu gpu.cpp)
  target_link_libraries(test-cuda-gpu
    PRIVATE tokendraw-device-suite tokendraw-backend-suite CUDA::cudart_static)
endif()
