# The plain definition of each stage, for the tests and the audit.
add_library(tokendraw-reference STATIC bans.cpp cuts.cpp edits.cpp shaping.cpp state.cpp)
target_include_directories(tokendraw-reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tokendraw-reference PUBLIC tokendraw)
# It states edits as single f32 operations.
target_compile_options(tokendraw-reference PRIVATE -O2 -ffp-contract=off)
