# The headers that the command and the drop-in need beside the library's dependencies.

if(TOKENDRAW_TOOLS)
  tokendraw_find_headers(TOKENDRAW_CLI11_INCLUDE_DIR CLI/impl/ExtraValidators_inl.hpp include
    cli11 https://github.com/CLIUtils/CLI11/archive/v2.7.2.tar.gz
    46eef3101da70852ec7af026e09d485ccee81813331c8c6052d39344443b83da
    "CLI11 2.6 or later, which is cli11 on conda-forge and Homebrew")
endif()

if(CMAKE_SYSTEM_NAME STREQUAL Linux)
  tokendraw_find_headers(TOKENDRAW_BOOST_INCLUDE_DIR boost/scope/unique_fd.hpp .
    boost https://archives.boost.io/release/1.91.0/source/boost_1_91_0.tar.bz2
    de5e6b0e4913395c6bdfa90537febd9028ea4c0735d2cdb0cd9b45d5f51264f5
    "Boost 1.85 or later, which is libboost-headers on conda-forge")
endif()

# The Python package does not need the command, so a wheel is still built. Its `tokendraw` then
# prints this message.
if(fetch_error AND SKBUILD)
  message(WARNING "The wheel will lack the tokendraw command.\n${fetch_error}")
  set(TOKENDRAW_TOOLS OFF)
elseif(fetch_error)
  message(FATAL_ERROR "${fetch_error}")
endif()
