# What a wheel holds beside the Python files: the module, the library, the command with its
# drop-in, and Highway where they link it dynamically.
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

get_target_property(highway_type hwy::hwy TYPE)
if(highway_type STREQUAL SHARED_LIBRARY)
  # Releases of Highway differ under one soname, so the copies are renamed: another package in the
  # process may load its own.
  find_program(PATCHELF patchelf REQUIRED)
  foreach(name IN ITEMS hwy hwy_contrib)
    install(FILES $<TARGET_FILE:hwy::${name}> DESTINATION tokendraw
      RENAME libtokendraw_${name}.so COMPONENT wheel)
    list(APPEND renames --replace-needed $<TARGET_SONAME_FILE_NAME:hwy::${name}> libtokendraw_${name}.so)
  endforeach()
  list(JOIN renames " " renaming)
  list(JOIN programs " " programs)
  install(CODE "
    foreach(library IN ITEMS libtokendraw.so libtokendraw_hwy.so libtokendraw_hwy_contrib.so)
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
