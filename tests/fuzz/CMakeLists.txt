# Without libFuzzer the fuzzers are only compiled, so that they keep up with the code.
function(tokendraw_fuzzer name runs)
  if(TOKENDRAW_FUZZ)
    add_executable(fuzz-${name} ${name}.cpp ${ARGN})
    target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer)
    add_test(NAME fuzz-${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run.sh ${PROJECT_BINARY_DIR}
      ${name} -seed=1 -runs=${runs} -reload=0)
  else()
    add_library(fuzz-${name} OBJECT ${name}.cpp)
    target_compile_options(fuzz-${name} PRIVATE -O0)
  endif()
  target_include_directories(fuzz-${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tools)
  target_link_libraries(fuzz-${name}
    PRIVATE tokendraw-test-support hwy::hwy nlohmann_json::nlohmann_json)
endfunction()

set(readers file.cpp history.cpp npy.cpp npy_header.cpp text.cpp)
list(TRANSFORM readers PREPEND ${PROJECT_SOURCE_DIR}/tools/io/)
tokendraw_fuzzer(files 20000 ${readers})
tokendraw_fuzzer(request 10000)
tokendraw_fuzzer(reference 600)

# The fuzzers' dictionary: each name that the readers look for.
set(words "")
file(GLOB_RECURSE stages ${PROJECT_SOURCE_DIR}/src/stages/*/*.h)
foreach(source IN LISTS stages ITEMS ${PROJECT_SOURCE_DIR}/src/request/translated_fields.cpp
                                     ${PROJECT_SOURCE_DIR}/tools/io/npy_header.cpp)
  file(READ ${source} text)
  string(REGEX MATCHALL "\"[A-Za-z0-9_':(]+\"" names "${text}")
  list(APPEND words ${names})
endforeach()
list(APPEND words [["1e38"]] [["1e-45"]] [["2147483647"]] [["-Infinity"]] [["null"]] [["true"]])
list(JOIN words "\n" words)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/fuzz.dict CONTENT "${words}\n")
