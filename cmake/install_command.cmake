# Installs the command and the drop-in so that they need nothing of the checkout, and can be moved.
if(APPLE)
  set(here @loader_path)
else()
  set(here $ORIGIN)
endif()
# The drop-in's folder may be put on a program's LD_LIBRARY_PATH, so the copies stay out of it.
set(copies tokendraw/private)

# Lets a target that is installed in `folder` find our libraries, the copies, and any library that
# the build found outside the checkout.
function(tokendraw_set_install_rpath target folder)
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} NORMALIZE)
  file(RELATIVE_PATH libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
    INSTALL_RPATH "${here}/${libraries};${here}/${libraries}/${copies}")
endfunction()

tokendraw_set_install_rpath(tokendraw ${CMAKE_INSTALL_LIBDIR})
foreach(target IN ITEMS tokendraw-llama tokendraw-emulator)
  if(TARGET ${target})
    tokendraw_set_install_rpath(${target} ${CMAKE_INSTALL_LIBDIR})
  endif()
endforeach()

# `exec` looks here, whatever the system calls its folder of libraries.
if(TARGET tokendraw-dropin)
  cmake_path(SET dropin_dir NORMALIZE ${CMAKE_INSTALL_BINDIR}/../lib/tokendraw)
  tokendraw_set_install_rpath(tokendraw-dropin ${dropin_dir})
  install(TARGETS tokendraw-dropin DESTINATION ${dropin_dir})
endif()

# What `make` put inside the checkout, such as Highway and llama.cpp, is copied. The C++ runtime
# is not: the code was compiled for the system's.
string(REGEX REPLACE "[][+.*?^$()|\\]" "\\\\\\0" checkout "${PROJECT_SOURCE_DIR}")
tokendraw_set_install_rpath(tokendraw-cli ${CMAKE_INSTALL_BINDIR})
if(CMAKE_CROSSCOMPILING)
  install(TARGETS tokendraw-cli)
else()
  install(TARGETS tokendraw-cli RUNTIME_DEPENDENCY_SET command)
  # The library opens the emulator at run time, so the command's links do not lead to its Boost.
  if(TARGET tokendraw-emulator)
    install(TARGETS tokendraw-emulator RUNTIME_DEPENDENCY_SET command
      LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
  endif()
  install(RUNTIME_DEPENDENCY_SET command DESTINATION ${CMAKE_INSTALL_LIBDIR}/${copies}
    PRE_EXCLUDE_REGEXES "^libstdc" "^libgcc_s"
    POST_INCLUDE_REGEXES "^${checkout}/[.](env|cache)/" POST_EXCLUDE_REGEXES .)
endif()
