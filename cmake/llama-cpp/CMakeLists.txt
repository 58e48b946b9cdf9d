# Builds llama.cpp's libraries, llama-server and llama-quantize from SOURCE, for this machine's
# processor, and installs them as the component `prefix`.
cmake_minimum_required(VERSION 3.24)
project(tokendraw_llama_cpp LANGUAGES C CXX)

set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
set(CMAKE_INSTALL_LIBDIR lib CACHE PATH "")
if(APPLE)
  set(CMAKE_INSTALL_RPATH @loader_path @loader_path/../lib)
else()
  set(CMAKE_INSTALL_RPATH $ORIGIN $ORIGIN/../lib)
endif()
foreach(name BUILD_SHARED_LIBS LLAMA_BUILD_COMMON LLAMA_BUILD_TOOLS LLAMA_BUILD_SERVER)
  set(${name} ON CACHE BOOL "")
endforeach()
# The server's web page would be downloaded, and HTTPS would need OpenSSL's headers.
foreach(name LLAMA_USE_PREBUILT_UI LLAMA_OPENSSL LLAMA_ALL_WARNINGS GGML_CCACHE)
  set(${name} OFF CACHE BOOL "")
endforeach()
add_subdirectory(${SOURCE} llama.cpp EXCLUDE_FROM_ALL)

# ggml keeps llama.cpp's own -O3, and so do the files that loop over the vocabulary or the context
# for every token: the benchmarks time them. The rest is optimised lightly, to compile sooner.
foreach(target llama llama-common cpp-httplib mtmd server-context llama-server-impl
    llama-quantize-impl)
  target_compile_options(${target} PRIVATE -Og)
endforeach()
set(hot batch context grammar graph kv-cache sampler vocab)
list(TRANSFORM hot REPLACE .+ ${SOURCE}/src/llama-\\0.cpp)
set_property(SOURCE ${hot} ${SOURCE}/common/sampling.cpp
  TARGET_DIRECTORY llama llama-common APPEND PROPERTY COMPILE_OPTIONS -O3)

add_custom_target(prefix ALL DEPENDS llama-server llama-quantize)
# GGML_AVAILABLE_BACKENDS holds the CPU's library, and any that an option such as GGML_CUDA added.
set(libraries llama-server-impl llama-quantize-impl llama-common mtmd llama ggml ggml-base
  ${GGML_AVAILABLE_BACKENDS})
# Their lists of headers are relative to other folders than this one.
set_target_properties(${libraries} PROPERTIES PUBLIC_HEADER "" PRIVATE_HEADER "")
install(TARGETS llama-server llama-quantize ${libraries} COMPONENT prefix)
install(DIRECTORY ${SOURCE}/include/ ${SOURCE}/ggml/include/ TYPE INCLUDE COMPONENT prefix)
# llama.cpp installs libllama-common without its headers. The command needs them for chat templates.
install(DIRECTORY ${SOURCE}/common/ DESTINATION include/llama-common COMPONENT prefix
  FILES_MATCHING PATTERN *.h)
