file(GLOB sources CONFIGURE_DEPENDS api/*.cpp capi/*.cpp cpu/*.cpp cuda/*.cpp request/*.cpp)

add_library(tokendraw SHARED ${sources})
add_library(tokendraw::tokendraw ALIAS tokendraw)
target_compile_features(tokendraw PUBLIC cxx_std_20)
target_include_directories(tokendraw
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(tokendraw
  PRIVATE hwy::hwy hwy::hwy_contrib nlohmann_json::nlohmann_json Threads::Threads)
set_target_properties(tokendraw PROPERTIES CXX_VISIBILITY_PRESET hidden)

# One answer everywhere needs every multiplication and addition to round on its own.
target_compile_options(tokendraw PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math
                            -fno-strict-aliasing>)
# The shared arithmetic is plain loops, which GCC vectorises only at this level.
set_source_files_properties(cpu/kernel.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
