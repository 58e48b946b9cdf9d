# What the command and the benchmarks share: files and timing, and with llama.cpp also models.
file(GLOB io_sources CONFIGURE_DEPENDS io/*.cpp)
list(FILTER io_sources EXCLUDE REGEX "/rows.cpp$")  # it converts rows with ggml
add_library(tokendraw-tools STATIC ${io_sources} timing/one_read.cpp timing/race.cpp)
target_include_directories(tokendraw-tools PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw-tools PUBLIC tokendraw hwy::hwy nlohmann_json::nlohmann_json)

# CLI11's functions are compiled once, not in every file that declares an option.
file(CONFIGURE OUTPUT cli11.cpp CONTENT "#include <CLI/CLI.hpp>
#include <CLI/impl/App_inl.hpp>
#include <CLI/impl/Argv_inl.hpp>
#include <CLI/impl/Config_inl.hpp>
#include <CLI/impl/Encoding_inl.hpp>
#include <CLI/impl/ExtraValidators_inl.hpp>
#include <CLI/impl/Formatter_inl.hpp>
#include <CLI/impl/Option_inl.hpp>
#include <CLI/impl/Split_inl.hpp>
#include <CLI/impl/StringTools_inl.hpp>
#include <CLI/impl/TypeTools_inl.hpp>
#include <CLI/impl/Validators_inl.hpp>
")
add_library(tokendraw-cli11 STATIC ${CMAKE_CURRENT_BINARY_DIR}/cli11.cpp)
target_include_directories(tokendraw-cli11 SYSTEM PUBLIC ${TOKENDRAW_CLI11_INCLUDE_DIR})
target_compile_definitions(tokendraw-cli11 PUBLIC CLI11_COMPILE)
target_compile_options(tokendraw-cli11 PRIVATE -O0)

file(GLOB command_sources CONFIGURE_DEPENDS main.cpp commands/*.cpp options/*.cpp)
add_executable(tokendraw-cli ${command_sources})
set_target_properties(tokendraw-cli PROPERTIES OUTPUT_NAME tokendraw)
target_link_libraries(tokendraw-cli PRIVATE tokendraw-tools tokendraw-cli11)
# No hot loop lives here, and this halves the time to compile.
target_compile_options(tokendraw-cli PRIVATE -Og)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_VERSION="${PROJECT_VERSION}")
add_dependencies(tokendraw_products tokendraw-cli)
if(TARGET tokendraw-dropin)
  add_dependencies(tokendraw-cli tokendraw-dropin)
endif()

if(TOKENDRAW_LLAMA)
  include(with_llama.cmake)
else()
  target_sources(tokendraw-cli PRIVATE without_llama.cpp)
  target_include_directories(tokendraw-cli PRIVATE ${PROJECT_SOURCE_DIR}/integrations/llama)
endif()
