find_package(CLI11 CONFIG REQUIRED)
find_program(TOKENDRAW_INTERPRETER python3 REQUIRED)

# Files, models and timing: what the command and the benchmarks share.
file(GLOB support_sources CONFIGURE_DEPENDS io/*.cpp model/*.cpp timing/*.cpp)
add_library(tokendraw-tools STATIC ${support_sources})
target_include_directories(tokendraw-tools PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw-tools
  PUBLIC tokendraw::llama tokendraw-llama-stock hwy::hwy nlohmann_json::nlohmann_json)
set(hub_paths
  TOKENDRAW_CACHE_DIR="${TOKENDRAW_CACHE_DIR}"
  TOKENDRAW_INTERPRETER="${TOKENDRAW_INTERPRETER}"
  TOKENDRAW_FETCH_SCRIPT="${PROJECT_SOURCE_DIR}/scripts/fetch_model.py")
set_source_files_properties(model/hub.cpp PROPERTIES COMPILE_DEFINITIONS "${hub_paths}")
# Recent builds of llama.cpp deprecate llama_decode, and build 9222 has nothing else.
set_source_files_properties(model/model.cpp PROPERTIES COMPILE_OPTIONS -Wno-deprecated-declarations)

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
target_link_libraries(tokendraw-cli11 PUBLIC CLI11::CLI11)
target_compile_definitions(tokendraw-cli11 PUBLIC CLI11_COMPILE)
target_compile_options(tokendraw-cli11 PRIVATE -O0)

file(GLOB command_sources CONFIGURE_DEPENDS main.cpp commands/*.cpp options/*.cpp)
add_executable(tokendraw-cli ${command_sources})
set_target_properties(tokendraw-cli PROPERTIES OUTPUT_NAME tokendraw)
target_link_libraries(tokendraw-cli PRIVATE tokendraw-tools tokendraw-audit tokendraw-cli11)
# No hot loop lives here, and this halves the time to compile.
target_compile_options(tokendraw-cli PRIVATE -Og)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS TOKENDRAW_VERSION="${PROJECT_VERSION}")
add_dependencies(tokendraw_products tokendraw-cli)
