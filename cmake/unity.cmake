# Most of the time to compile a file goes into headers that its neighbours read too. So a target's
# files in one folder are compiled as one unit, and their private names have to differ.
option(TOKENDRAW_UNITY "Compile each folder as one unit, which shortens a full build" ON)

# Covers the targets of a directory, and of those below it. CMake itself leaves out any file that
# has options of its own.
function(tokendraw_unite_folders directory)
  get_property(targets DIRECTORY ${directory} PROPERTY BUILDSYSTEM_TARGETS)
  list(FILTER targets INCLUDE REGEX "^(tokendraw|test-|fuzz-)")
  foreach(target IN LISTS targets)
    get_property(sources TARGET ${target} PROPERTY SOURCES)
    list(FILTER sources INCLUDE REGEX "\\.cpp$")
    foreach(source IN LISTS sources)
      cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${directory} NORMALIZE)
      # Highway includes such a file again for each vector target.
      file(STRINGS ${source} dispatches REGEX "^#define HWY_TARGET_INCLUDE")
      if(NOT dispatches)
        cmake_path(GET source PARENT_PATH folder)
        cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${directory})
        string(MAKE_C_IDENTIFIER ${folder} group)
        set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
        set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
      endif()
    endforeach()
  endforeach()
  get_property(below DIRECTORY ${directory} PROPERTY SUBDIRECTORIES)
  foreach(each IN LISTS below)
    tokendraw_unite_folders(${each})
  endforeach()
endfunction()

if(TOKENDRAW_UNITY)
  tokendraw_unite_folders(${PROJECT_SOURCE_DIR})
endif()
