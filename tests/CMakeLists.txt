# The case generator and the back-end suite need only GoogleTest, so that they build
# wherever a back end has to be checked.
find_package(GTest CONFIG REQUIRED)

file(GLOB support CONFIGURE_DEPENDS support/*.cpp)
add_library(tokendraw-test-support STATIC ${support})
target_include_directories(tokendraw-test-support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw-test-support PUBLIC tokendraw-reference)
target_compile_options(tokendraw-test-support PRIVATE -O2 -ffp-contract=off)

# Test bodies take far longer to optimise than to run.
add_library(tokendraw-gtest INTERFACE)
target_compile_options(tokendraw-gtest INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-Og>)
target_link_libraries(tokendraw-gtest INTERFACE tokendraw-test-support GTest::gtest_main)

file(GLOB suite CONFIGURE_DEPENDS suite/*.cpp)
add_library(tokendraw-backend-suite OBJECT ${suite})
target_link_libraries(tokendraw-backend-suite PUBLIC tokendraw-gtest)

# tokendraw_test(NAME SOURCES... [LINK libraries...]) makes the program test-NAME and the test NAME.
function(tokendraw_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" LINK)
  add_executable(test-${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(test-${name} PRIVATE tokendraw-gtest ${arg_LINK})
  target_compile_definitions(test-${name} PRIVATE TOKENDRAW_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  add_test(NAME ${name} COMMAND test-${name})
endfunction()

# tests/install is a project of its own.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER folders EXCLUDE REGEX "/install/CMakeLists.txt$")
foreach(listing IN LISTS folders)
  cmake_path(GET listing PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
