add_library(tokendraw-dropin MODULE
  chains.cpp constructors.cpp libllama.cpp member.cpp models.cpp run.cpp)
target_link_libraries(tokendraw-dropin PRIVATE tokendraw-llama-core ${CMAKE_DL_LIBS})
set_target_properties(tokendraw-dropin PROPERTIES CXX_VISIBILITY_PRESET hidden)
# llama.cpp's functions are bound at their first call, so a program without them still starts.
target_link_options(tokendraw-dropin PRIVATE
  LINKER:-z,lazy LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(tokendraw_products tokendraw-dropin)

# Makes a macro of each constant of llama_compat.h that the preprocessor needs.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${LLAMA_INCLUDE_DIR}/llama.h)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
foreach(constant kPenaltiesTakeVocabSize kDryTakesContextSize)
  set(probe ${CMAKE_CURRENT_BINARY_DIR}/${constant}.cpp)
  file(WRITE ${probe} "#include <llama_compat.h>\nstatic_assert(tokendraw::llama::${constant});\n")
  try_compile(holds ${CMAKE_CURRENT_BINARY_DIR}/probe ${probe}
    CMAKE_FLAGS "-DINCLUDE_DIRECTORIES=${LLAMA_INCLUDE_DIR};${CMAKE_CURRENT_SOURCE_DIR}/..")
  target_compile_definitions(tokendraw-dropin PRIVATE TOKENDRAW_${constant}=$<BOOL:${holds}>)
endforeach()
