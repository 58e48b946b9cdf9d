# Installs the library and its headers, with a CMake package and a pkg-config file.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tokendraw)

# An installed library finds its dependencies where the build found them.
set_target_properties(tokendraw PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS tokendraw EXPORT tokendraw)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/tokendraw TYPE INCLUDE)
install(EXPORT tokendraw NAMESPACE tokendraw:: FILE tokendraw-targets.cmake
  DESTINATION ${package_dir})

# A program that links the archive has to link what it uses, too.
get_target_property(library_type tokendraw TYPE)
if(library_type STREQUAL STATIC_LIBRARY)
  set(needed_packages Threads)
  set(needed_flags "-lstdc++ -lm -ldl -pthread")
  if(hwy_FOUND)
    list(APPEND needed_packages hwy)
    set(needed_modules "libhwy libhwy-contrib")
  endif()
  if(yaml-cpp_FOUND)
    list(APPEND needed_packages yaml-cpp)
    string(APPEND needed_modules " yaml-cpp")
  endif()
  if(TOKENDRAW_CUDA)
    find_package(CUDAToolkit REQUIRED)
    list(APPEND needed_packages CUDAToolkit)
    string(PREPEND needed_flags "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -ldl -lrt ")
  endif()
endif()
configure_file(${CMAKE_CURRENT_LIST_DIR}/tokendraw-config.cmake.in tokendraw-config.cmake @ONLY)
write_basic_package_version_file(tokendraw-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tokendraw-config.cmake
  ${PROJECT_BINARY_DIR}/tokendraw-config-version.cmake DESTINATION ${package_dir})

# The paths are relative to the file, so that `cmake --install --prefix` works.
file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${CMAKE_CURRENT_LIST_DIR}/tokendraw.pc.in tokendraw.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tokendraw.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
