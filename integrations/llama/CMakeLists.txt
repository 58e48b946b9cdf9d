set(LLAMA_PREFIX "" CACHE PATH "Where llama.cpp is installed; empty searches the usual places")

# llama.cpp's own CMake package demands the SDK of every back end that it was built with.
find_path(LLAMA_INCLUDE_DIR llama.h HINTS ${LLAMA_PREFIX}/include REQUIRED)
add_library(llama_cpp INTERFACE)
target_include_directories(llama_cpp SYSTEM INTERFACE ${LLAMA_INCLUDE_DIR})
target_include_directories(llama_cpp INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
foreach(name llama ggml ggml-base)
  find_library(${name}_LIBRARY ${name} HINTS ${LLAMA_PREFIX}/lib REQUIRED)
  target_link_libraries(llama_cpp INTERFACE ${${name}_LIBRARY})
endforeach()

add_library(tokendraw-llama SHARED adapter/vocabulary.cpp)
add_library(tokendraw::llama ALIAS tokendraw-llama)
target_include_directories(tokendraw-llama PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(tokendraw-llama PUBLIC tokendraw llama_cpp)
set_target_properties(tokendraw-llama PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(tokendraw-llama-stock STATIC stock/chain.cpp)
target_link_libraries(tokendraw-llama-stock PUBLIC tokendraw llama_cpp)
