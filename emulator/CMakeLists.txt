# The back end `cuda-emulated`, a module that libtokendraw loads when it is first asked for.
add_library(tokendraw-emulator MODULE fibers.cpp runtime.cpp)
target_include_directories(tokendraw-emulator
  PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(tokendraw-emulator PRIVATE Boost::context)
set_target_properties(tokendraw-emulator PROPERTIES
  CXX_VISIBILITY_PRESET hidden INSTALL_RPATH_USE_LINK_PATH ON)
# Its time goes to switching threads, so more optimisation would only slow the build.
target_compile_options(tokendraw-emulator PRIVATE ${exact_arithmetic} -O1)
set_source_files_properties(fibers.cpp PROPERTIES COMPILE_OPTIONS -O2)
# Boost's frames at the bottom of a fiber never return, so a sanitizer's guards on them would stay.
if(TOKENDRAW_SANITIZE MATCHES address)
  set_source_files_properties(fibers.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;-fno-sanitize=address" COMPILE_DEFINITIONS TOKENDRAW_ADDRESS_SANITIZER)
endif()
add_dependencies(tokendraw tokendraw-emulator)
if(SKBUILD)
  install(TARGETS tokendraw-emulator LIBRARY DESTINATION tokendraw COMPONENT wheel)
else()
  install(TARGETS tokendraw-emulator LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
