cmake_minimum_required(VERSION 3.24)
project(tokendraw VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Exact, fast token sampling for language models")

option(TOKENDRAW_ALL "The default of the next five options" OFF)
option(TOKENDRAW_LLAMA "Build the llama.cpp integration" ${TOKENDRAW_ALL})
option(TOKENDRAW_TOOLS "Build the tokendraw command; needs TOKENDRAW_LLAMA" ${TOKENDRAW_ALL})
option(TOKENDRAW_BENCH "Build the benchmarks; needs TOKENDRAW_TOOLS" ${TOKENDRAW_ALL})
option(TOKENDRAW_EXAMPLES "Build the examples" ${TOKENDRAW_ALL})
option(TOKENDRAW_TESTS "Build the tests" ${TOKENDRAW_ALL})
set(TOKENDRAW_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")
set(TOKENDRAW_CACHE_DIR ${PROJECT_SOURCE_DIR}/.cache CACHE PATH "Where models and logits are kept")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
if(TOKENDRAW_SANITIZE)
  set(sanitize -fsanitize=${TOKENDRAW_SANITIZE} -fno-sanitize-recover=all)
  add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${sanitize};-g1;-fno-omit-frame-pointer>")
  add_link_options("$<HOST_LINK:${sanitize}>")
endif()

if(TOKENDRAW_TESTS)
  enable_testing()
endif()

# What `make build` makes: all that a user runs or links. Folders add their own targets to it.
add_custom_target(tokendraw_products)

add_subdirectory(src)
add_dependencies(tokendraw_products tokendraw)
include(cmake/install.cmake)

foreach(part IN ITEMS LLAMA:integrations/llama TOOLS:tools BENCH:bench EXAMPLES:examples TESTS:tests)
  string(REPLACE ":" ";" part ${part})
  list(POP_FRONT part name folder)
  if(TOKENDRAW_${name} AND EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
