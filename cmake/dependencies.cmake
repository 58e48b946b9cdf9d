# The library's dependencies: the system's where it has them, and pinned releases otherwise.
include(FetchContent)

find_package(Threads REQUIRED)

# Unpacks a release, and sets NAME_SOURCE_DIR and NAME_BINARY_DIR. Where it cannot be downloaded, it
# sets `fetch_error` to a message that names `packages`; FetchContent's own error would not.
function(tokendraw_unpack name url sha256 packages)
  string(TOUPPER ${name} upper)
  cmake_path(GET url FILENAME file)
  set(archive ${PROJECT_BINARY_DIR}/_deps/${name}-${file})
  if(NOT FETCHCONTENT_SOURCE_DIR_${upper} AND NOT EXISTS ${archive})
    file(DOWNLOAD ${url} ${archive}.part STATUS status TLS_VERIFY ON INACTIVITY_TIMEOUT 60)
    list(POP_FRONT status code)
    if(NOT code EQUAL 0)
      string(APPEND fetch_error "${name} is not installed, and ${url} cannot be fetched: ${status}. "
        "Install ${packages}, or set FETCHCONTENT_SOURCE_DIR_${upper} to a copy of its source.\n")
      set(fetch_error "${fetch_error}" PARENT_SCOPE)
      return()
    endif()
    file(RENAME ${archive}.part ${archive})
  endif()
  FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${sha256} SOURCE_SUBDIR added-later)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
  set(${name}_BINARY_DIR ${${name}_BINARY_DIR} PARENT_SCOPE)
endfunction()

# Builds a release as part of this project, outside `all` and outside the installation.
function(tokendraw_fetch name url sha256 packages)
  tokendraw_unpack(${name} ${url} ${sha256} "${packages}")
  if(fetch_error)
    message(FATAL_ERROR "${fetch_error}")
  endif()
  add_subdirectory(${${name}_SOURCE_DIR} ${${name}_BINARY_DIR} EXCLUDE_FROM_ALL)
endfunction()

# Sets `variable` to a folder that holds `header`: the system's, the checkout's .env, or the folder
# `inside` of a pinned release. The other arguments are those of tokendraw_unpack.
function(tokendraw_find_headers variable header inside name url sha256 packages)
  find_path(${name}_HEADERS ${header} HINTS ${${variable}} PATHS ${PROJECT_SOURCE_DIR}/.env/include
    PATH_SUFFIXES eigen3)
  set(found ${${name}_HEADERS})
  if(NOT found)
    tokendraw_unpack(${name} ${url} ${sha256} "${packages}")
    set(fetch_error "${fetch_error}" PARENT_SCOPE)
    set(found ${${name}_SOURCE_DIR}/${inside})
  endif()
  # That folder may hold another Highway too, so the compiler sees only a link to these headers.
  string(REGEX MATCH "^[^/]+" top ${header})
  set(links ${PROJECT_BINARY_DIR}/headers/${name})
  file(MAKE_DIRECTORY ${links})
  file(CREATE_LINK ${found}/${top} ${links}/${top} SYMBOLIC)
  set(${variable} ${links} PARENT_SCOPE)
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

find_package(yaml-cpp CONFIG QUIET)
if(NOT yaml-cpp_FOUND)
  set(YAML_BUILD_SHARED_LIBS OFF CACHE BOOL "")
  set(YAML_CPP_BUILD_TOOLS OFF CACHE BOOL "")
  set(YAML_CPP_FORMAT_SOURCE OFF CACHE BOOL "")
  # This release predates CMake 4, and GCC 15's leaner standard headers.
  set(CMAKE_POLICY_VERSION_MINIMUM 3.5)
  tokendraw_fetch(yaml-cpp https://github.com/jbeder/yaml-cpp/archive/refs/tags/0.8.0.tar.gz
    fbe74bbdcee21d656715688706da3c8becfd946d92cd44705cc6098bb23b3a16
    "libyaml-cpp-dev (Debian), yaml-cpp-devel (Fedora), or yaml-cpp (Homebrew, conda-forge)")
  target_compile_options(yaml-cpp PRIVATE -include cstdint)
endif()
# Before 0.8 its target has no namespace.
if(TARGET yaml-cpp)
  set(yaml_target yaml-cpp)
else()
  set(yaml_target yaml-cpp::yaml-cpp)
endif()

# A head's screen needs Eigen for its factorisations, and xxHash to tie its file to the weights.
tokendraw_find_headers(TOKENDRAW_EIGEN_INCLUDE_DIR Eigen/Eigenvalues .
  eigen https://gitlab.com/libeigen/eigen/-/archive/3.4.0/eigen-3.4.0.tar.gz
  8586084f71f9bde545ee7fa6d00288b264a2b7ac3607b974e54d13e7162c1c72
  "libeigen3-dev (Debian), eigen3-devel (Fedora), or eigen (Homebrew, conda-forge)")
tokendraw_find_headers(TOKENDRAW_XXHASH_INCLUDE_DIR xxhash.h .
  xxhash https://github.com/Cyan4973/xxHash/archive/v0.8.3.tar.gz
  aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80
  "libxxhash-dev (Debian), xxhash-devel (Fedora), or xxhash (Homebrew, conda-forge)")
if(fetch_error)
  message(FATAL_ERROR "${fetch_error}")
endif()
