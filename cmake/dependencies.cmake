# The library's dependencies: the system's where it has them, and pinned releases otherwise.
include(FetchContent)

find_package(Threads REQUIRED)

# Builds a release as part of this project, outside `all` and outside the installation.
function(tokendraw_fetch name repository tag)
  FetchContent_Declare(${name}
    GIT_REPOSITORY ${repository} GIT_TAG ${tag} GIT_SHALLOW ON SOURCE_SUBDIR added-below)
  FetchContent_MakeAvailable(${name})
  add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
endfunction()

find_package(hwy CONFIG QUIET)
if(NOT hwy_FOUND)
  set(HWY_ENABLE_EXAMPLES OFF CACHE BOOL "")
  set(HWY_ENABLE_INSTALL OFF CACHE BOOL "")
  set(HWY_ENABLE_TESTS OFF CACHE BOOL "")
  set(HWY_FORCE_STATIC_LIBS ON CACHE BOOL "")
  tokendraw_fetch(highway https://github.com/google/highway.git 1.4.0)
  foreach(library IN ITEMS hwy hwy_contrib)
    if(NOT TARGET hwy::${library})
      add_library(hwy::${library} ALIAS ${library})
    endif()
  endforeach()
endif()

find_package(nlohmann_json 3.11 CONFIG QUIET)
if(NOT nlohmann_json_FOUND)
  tokendraw_fetch(nlohmann_json https://github.com/nlohmann/json.git v3.12.0)
endif()
