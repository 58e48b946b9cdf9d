# The parts of the command that run a model or link llama.cpp.
find_program(TOKENDRAW_INTERPRETER python3 REQUIRED)

file(GLOB model_sources CONFIGURE_DEPENDS model/*.cpp)
target_sources(tokendraw-tools PRIVATE ${model_sources} io/rows.cpp timing/llama_cpp.cpp)
target_link_libraries(tokendraw-tools PUBLIC tokendraw::llama tokendraw-llama-stock)

file(GLOB llama_sources CONFIGURE_DEPENDS llama/*.cpp)
target_sources(tokendraw-cli PRIVATE ${llama_sources})
target_link_libraries(tokendraw-cli PRIVATE tokendraw-audit)

# The llama.cpp that `make` builds has these headers. llama.cpp's own installation leaves them out.
if(EXISTS ${LLAMA_INCLUDE_DIR}/llama-common/chat.h)
  find_library(llama-common_LIBRARY llama-common HINTS ${LLAMA_INCLUDE_DIR}/../lib REQUIRED)
  target_sources(tokendraw-tools PRIVATE model/templates/jinja.cpp)
  target_link_libraries(tokendraw-tools PRIVATE ${llama-common_LIBRARY})
  # A quoted include inside those headers must find its neighbour.
  set_source_files_properties(model/templates/jinja.cpp PROPERTIES
    COMPILE_OPTIONS "-idirafter;${LLAMA_INCLUDE_DIR}/llama-common")
else()
  target_sources(tokendraw-tools PRIVATE model/templates/builtin.cpp)
endif()
# A prompt is made once, and these compile far sooner so.
set_property(SOURCE model/chat.cpp model/model.cpp model/templates/builtin.cpp
  model/templates/jinja.cpp APPEND PROPERTY COMPILE_OPTIONS -Og)

set(script_dir ${CMAKE_INSTALL_DATADIR}/tokendraw)
file(RELATIVE_PATH installed_script
  ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/tokendraw/fetch_model.py)
set_property(SOURCE model/hub.cpp PROPERTY COMPILE_DEFINITIONS
  TOKENDRAW_CACHE_DIR="${TOKENDRAW_CACHE_DIR}"
  TOKENDRAW_INTERPRETER="${TOKENDRAW_INTERPRETER}"
  TOKENDRAW_FETCH_SCRIPT="${PROJECT_SOURCE_DIR}/scripts/fetch_model.py"
  TOKENDRAW_INSTALLED_SCRIPT="${installed_script}")
install(FILES ../scripts/fetch_model.py ../scripts/llama_source.py DESTINATION ${script_dir})
install(FILES ../scripts/pins/llama-source.txt DESTINATION ${script_dir}/pins)
