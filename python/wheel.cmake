# What a wheel holds beside the Python files: the module, the library, and Highway where the
# library links it dynamically.
if(APPLE)
  set(here @loader_path)
else()
  set(here $ORIGIN)
endif()
set_target_properties(tokendraw tokendraw_python
  PROPERTIES INSTALL_RPATH ${here} INSTALL_RPATH_USE_LINK_PATH OFF)
install(TARGETS tokendraw tokendraw_python LIBRARY DESTINATION tokendraw COMPONENT wheel)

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
  install(CODE "
    foreach(library IN ITEMS libtokendraw.so libtokendraw_hwy.so libtokendraw_hwy_contrib.so)
      foreach(change IN ITEMS \"${renames}\" \"--set-soname;\${library}\" \"--set-rpath;$ORIGIN\")
        execute_process(COMMAND \"${PATCHELF}\" \${change}
          \"\${CMAKE_INSTALL_PREFIX}/tokendraw/\${library}\" COMMAND_ERROR_IS_FATAL ANY)
      endforeach()
    endforeach()" COMPONENT wheel)
endif()
