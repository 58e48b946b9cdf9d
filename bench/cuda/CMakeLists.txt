# The GPU benchmark. It needs only the library, the CUDA toolkit and, for the peer, FlashInfer.
set(TOKENDRAW_FLASHINFER "" CACHE PATH "An unpacked flashinfer-python wheel; empty: no peer")

enable_language(CUDA)
find_package(CUDAToolkit 13 REQUIRED)
set(TOKENDRAW_BENCH_CUDA_ARCHITECTURES 90 CACHE STRING "The GPUs that the benchmark runs on")
set(CMAKE_CUDA_ARCHITECTURES ${TOKENDRAW_BENCH_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_STANDARD 17)

add_executable(tokendraw-bench-cuda batch.cpp cases.cpp inputs.cpp kernels.cu main.cpp
  multiples.cpp timer.cpp)
target_link_libraries(tokendraw-bench-cuda
  PRIVATE tokendraw nlohmann_json::nlohmann_json CUDA::cudart_static CUDA::cupti)

if(TOKENDRAW_FLASHINFER)
  # The standard, the options and the CCCL are those of FlashInfer's own builds.
  set(data ${TOKENDRAW_FLASHINFER}/flashinfer/data)
  add_library(tokendraw_flashinfer OBJECT flashinfer.cu)
  target_include_directories(tokendraw_flashinfer
    PRIVATE ${data}/cccl/cub ${data}/cccl/libcudacxx/include ${data}/cccl/thrust)
  target_include_directories(tokendraw_flashinfer SYSTEM PRIVATE ${data}/include)
  target_compile_options(tokendraw_flashinfer PRIVATE -use_fast_math --expt-relaxed-constexpr)
  target_compile_definitions(tokendraw_flashinfer
    PRIVATE FLASHINFER_ENABLE_F16 FLASHINFER_ENABLE_BF16 INTERFACE TOKENDRAW_FLASHINFER)
  target_link_libraries(tokendraw-bench-cuda PRIVATE tokendraw_flashinfer)
endif()
