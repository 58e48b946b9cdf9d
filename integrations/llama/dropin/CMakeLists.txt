# It uses only what all supported builds of llama.h declare alike, so it serves any of them.
add_library(tokendraw-dropin MODULE
  chains.cpp constructors.cpp heads.cpp interface.cpp libllama.cpp logits.cpp member.cpp
  models.cpp segment.cpp step.cpp)
add_subdirectory(front)
target_link_libraries(tokendraw-dropin PRIVATE tokendraw-front tokendraw-llama-core ${CMAKE_DL_LIBS})
set_target_properties(tokendraw-dropin PROPERTIES CXX_VISIBILITY_PRESET hidden)
# llama.cpp's functions are bound at their first call, so a program without them still starts.
target_link_options(tokendraw-dropin PRIVATE
  LINKER:-z,lazy LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(tokendraw_products tokendraw-dropin)
