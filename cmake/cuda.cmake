# The CUDA back end is built where nvcc is found. The runtime is linked statically, so the library
# still loads on a machine with no GPU.
include(CheckLanguage)

if(NOT DEFINED TOKENDRAW_CUDA OR TOKENDRAW_CUDA)
  check_language(CUDA)
endif()
if(CMAKE_CUDA_COMPILER)
  set(nvcc_found ON)
endif()
option(TOKENDRAW_CUDA "Build the CUDA back end; the default where nvcc is found" ${nvcc_found})

if(TOKENDRAW_CUDA)
  # Code for sm_X0 runs on every sm_XY. Other GPUs compile sm_90's PTX when a sampler is made.
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES "80-real;90;100-real;120-real" CACHE STRING "CUDA architectures")
  endif()
  enable_language(CUDA)
  # CMake knows this flag from 3.25.2 on, and Debian 12 has 3.25.1.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()
