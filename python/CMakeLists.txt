# The extension module. The build folder gets a package that can be imported where it lies.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module
  OPTIONAL_COMPONENTS Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/tokendraw)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
nanobind_add_module(tokendraw_python STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(tokendraw_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_link_libraries(tokendraw_python PRIVATE tokendraw)
target_compile_definitions(tokendraw_python PRIVATE TOKENDRAW_VERSION_TEXT="${PROJECT_VERSION}")

if(SKBUILD)
  include(wheel.cmake)
  return()
endif()

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS tokendraw/*.py* tokendraw/py.typed)
foreach(module IN LISTS modules)
  cmake_path(GET module FILENAME name)
  file(CREATE_LINK ${module} ${package}/${name} SYMBOLIC)
endforeach()

if(TOKENDRAW_TESTS AND NOT TOKENDRAW_SANITIZE)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q ${CMAKE_CURRENT_SOURCE_DIR}/tests)
  add_test(NAME generated COMMAND ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/scripts/generate.py --check)
  set_tests_properties(python generated PROPERTIES ENVIRONMENT PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR})
endif()
