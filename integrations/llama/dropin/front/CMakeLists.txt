# Boost's Asio, Beast and JSON are all used from their headers, so the drop-in loads no library of
# theirs into the programs that it serves.
file(CONFIGURE OUTPUT boost_json.cpp CONTENT "#include <boost/json/src.hpp>\n")

add_library(tokendraw-front OBJECT
  body.cpp chain.cpp fields.cpp program.cpp relay.cpp sampler.cpp sockets.cpp ticket.cpp
  ${CMAKE_CURRENT_BINARY_DIR}/boost_json.cpp)
target_link_libraries(tokendraw-front PRIVATE tokendraw-llama-core Threads::Threads)
target_include_directories(tokendraw-front SYSTEM PRIVATE ${TOKENDRAW_BOOST_INCLUDE_DIR})
set_target_properties(tokendraw-front PROPERTIES CXX_VISIBILITY_PRESET hidden)
# Its time goes into system calls, and this shortens the time to compile.
target_compile_options(tokendraw-front PRIVATE -O1)
