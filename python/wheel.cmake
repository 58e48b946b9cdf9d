# What a wheel holds beside the Python files: the module, the library, the command with its
# drop-in, and Highway and yaml-cpp where they link them dynamically.
if(APPLE)
  set(here @loader_path)
else()
  set(here $ORIGIN)
endif()
set_target_properties(tokendraw tokendraw_python
  PROPERTIES INSTALL_RPATH ${here} INSTALL_RPATH_USE_LINK_PATH OFF)
install(TARGETS tokendraw tokendraw_python LIBRARY DESTINATION tokendraw COMPONENT wheel)

# The launcher stands outside the package, so that it starts without importing NumPy.
install(FILES _tokendraw_command.py DESTINATION . COMPONENT wheel)
if(NOT TOKENDRAW_TOOLS)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/absent.txt "${fetch_error}")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/absent.txt DESTINATION tokendraw/bin COMPONENT wheel)
endif()
set(programs "")
foreach(target IN ITEMS tokendraw-cli tokendraw-dropin)
  if(TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH ${here}/..)
    install(TARGETS ${target} RUNTIME DESTINATION tokendraw/bin COMPONENT wheel
      LIBRARY DESTINATION tokendraw/lib COMPONENT wheel)
    list(APPEND programs $<IF:$<STREQUAL:${target},tokendraw-cli>,bin,lib>/$<TARGET_FILE_NAME:${target}>)
  endif()
endforeach()

# Releases differ under one soname, so the copies are renamed: another package in the process may
# load its own.
foreach(target IN ITEMS hwy::hwy hwy::hwy_contrib ${yaml_target})
  get_target_property(type ${target} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    string(REGEX REPLACE ".*::" "" name ${target})
    install(FILES $<TARGET_FILE:${target}> DESTINATION tokendraw
      RENAME libtokendraw_${name}.so COMPONENT wheel)
    list(APPEND copies libtokendraw_${name}.so)
    list(APPEND renames --replace-needed $<TARGET_SONAME_FILE_NAME:${target}> libtokendraw_${name}.so)
  endif()
endforeach()
if(copies)
  find_program(PATCHELF patchelf REQUIRED)
  list(JOIN renames " " renaming)
  list(JOIN programs " " programs)
  install(CODE "
    foreach(library IN ITEMS libtokendraw.so ${copies})
      foreach(change IN ITEMS \"${renames}\" \"--set-soname;\${library}\" \"--set-rpath;$ORIGIN\")
        execute_process(COMMAND \"${PATCHELF}\" \${change}
          \"\${CMAKE_INSTALL_PREFIX}/tokendraw/\${library}\" COMMAND_ERROR_IS_FATAL ANY)
      endforeach()
    endforeach()
    foreach(program IN ITEMS ${programs})
      execute_process(COMMAND \"${PATCHELF}\" ${renaming}
        \"\${CMAKE_INSTALL_PREFIX}/tokendraw/\${program}\" COMMAND_ERROR_IS_FATAL ANY)
    endforeach()" COMPONENT wheel)
endif()
