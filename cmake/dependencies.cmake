# The dependencies: the system's where it has them, and pinned releases otherwise.
include(FetchContent)

find_package(Threads REQUIRED)

# Builds a release as part of this project, outside `all` and outside the installation. It is
# downloaded here, and not by FetchContent, so that a failure can name the package to install.
function(tokendraw_fetch name url sha256 packages)
  string(TOUPPER ${name} upper)
  set(archive ${PROJECT_BINARY_DIR}/_deps/${name}-${sha256}.tar.gz)
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${archive})
    file(DOWNLOAD ${url} ${archive}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status code)
    if(NOT code EQUAL 0)
      message(FATAL_ERROR "${name} is not installed, and ${url} cannot be fetched: ${status}\n"
        "Install ${packages}, or set FETCHCONTENT_SOURCE_DIR_${upper} to a copy of its source.")
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()
  FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${sha256} SOURCE_SUBDIR added-below)
  FetchContent_MakeAvailable(${name})
  add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
endfunction()

find_package(hwy CONFIG QUIET)
if(NOT hwy_FOUND)
  set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "")
  set(HWY_ENABLE_INSTALL OFF CACHE BOOL "")
  set(HWY_ENABLE_TESTS OFF CACHE BOOL "")
  set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
  tokendraw_fetch(highway https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
    e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c
    "libhwy-dev (Debian), highway-devel (Fedora), highway (Homebrew) or libhwy (conda-forge)")
  foreach(library IN ITEMS hwy hwy_contrib)
    if(NOT TARGET hwy::${library})
      add_library(hwy::${library} ALIAS ${library})
    endif()
  endforeach()
endif()

find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT nlohmann_json_FOUND)
  tokendraw_fetch(nlohmann_json https://github.com/nlohmann/json/archive/v3.12.0.tar.gz
    4b92eb0c06d10683f7447ce9406cb97cd4b453be18d7279320f7b2f025c10187
    "nlohmann-json3-dev (Debian), json-devel (Fedora) or nlohmann-json (Homebrew)")
endif()

if(TOKENDRAW_TOOLS)
  find_package(CLI11 2.6 CONFIG QUIET)
  if(NOT CLI11_FOUND)
    tokendraw_fetch(cli11 https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
      46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da
      "CLI11 2.6 or later: cli11 (Homebrew, conda-forge)")
  endif()
endif()
