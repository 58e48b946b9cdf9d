file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "runtime_absent")

# It is shared unless BUILD_SHARED_LIBS says otherwise.
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  add_library(tokendraw STATIC ${sources})
else()
  add_library(tokendraw SHARED ${sources})
endif()
add_library(tokendraw::tokendraw ALIAS tokendraw)
target_compile_features(tokendraw PUBLIC cxx_std_20)
target_include_directories(tokendraw
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(tokendraw
  SYSTEM PRIVATE ${TOKENDRAW_EIGEN_INCLUDE_DIR} ${TOKENDRAW_XXHASH_INCLUDE_DIR})
target_link_libraries(tokendraw PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads
  ${CMAKE_DL_LIBS})
if(hwy_FOUND)
  target_link_libraries(tokendraw PRIVATE hwy::hwy hwy::hwy_contrib)
else()
  # A Highway that was fetched is not installed, so an archive has to hold its code.
  target_link_libraries(tokendraw PRIVATE "$<BUILD_INTERFACE:hwy::hwy;hwy::hwy_contrib>")
  target_sources(tokendraw PRIVATE
    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>:$<TARGET_OBJECTS:hwy>;$<TARGET_OBJECTS:hwy_contrib>>")
endif()
if(yaml-cpp_FOUND)
  target_link_libraries(tokendraw PRIVATE ${yaml_target})
else()
  target_link_libraries(tokendraw PRIVATE $<BUILD_INTERFACE:yaml-cpp>)
  target_sources(tokendraw PRIVATE
    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>:$<TARGET_OBJECTS:yaml-cpp>>")
endif()
# A host may have a yaml-cpp of its own, so a copy that is linked in exports nothing.
target_link_options(tokendraw PRIVATE
  "$<$<PLATFORM_ID:Linux>:$<HOST_LINK:LINKER:--exclude-libs=libyaml-cpp.a>>")
set_target_properties(tokendraw PROPERTIES CXX_VISIBILITY_PRESET hidden)
# The SONAME changes only if the C ABI breaks. A wheel holds one file, and no links to it.
if(NOT SKBUILD)
  set_target_properties(tokendraw PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

# One answer everywhere needs every multiplication and addition to round on its own.
set(exact_arithmetic
  -ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math -fno-strict-aliasing)
target_compile_options(tokendraw PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${exact_arithmetic}>")
# The shared arithmetic is plain loops, which GCC vectorises only at this level.
# Its scheduler then interleaves the copies of an unrolled loop.
set(interleave "$<$<CXX_COMPILER_ID:GNU>:-fweb;-fschedule-insns;-fsched-pressure;-fno-ipa-cp-clone>")
# Clang flattens only one level of calls, and a call that is left keeps its loop scalar.
set(flatten "$<$<CXX_COMPILER_ID:Clang,AppleClang>:-mllvm;-inline-threshold=1500>")
if(NOT TOKENDRAW_SANITIZE)
  set_source_files_properties(backend/cpu/kernel.cpp backend/cpu/head/kernel.cpp PROPERTIES
    COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3;${interleave};${flatten}>")
endif()

if(TOKENDRAW_CUDA)
  target_sources(tokendraw PRIVATE backend/cuda/host/runtime.cu)
  # The same rule for rounding; ptxas reports registers and spills.
  target_compile_options(tokendraw PRIVATE
    $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false --ftz=false --prec-div=true --prec-sqrt=true
                               -Xcompiler=-ffp-contract=off,-fno-strict-aliasing -Xptxas=-v
                               --threads=2>)
  # Named as a target, so that a project without the CUDA language can link the archive.
  find_package(CUDAToolkit REQUIRED)
  target_link_libraries(tokendraw PRIVATE CUDA::cudart_static)
  set_target_properties(tokendraw PROPERTIES
    CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
else()
  target_sources(tokendraw PRIVATE backend/cuda/host/runtime_absent.cpp)
endif()

# The emulator needs Boost.Context, and the tests need the emulator. A wheel carries its own copy.
if(SKBUILD)
  set(Boost_USE_STATIC_LIBS ON)
endif()
option(TOKENDRAW_EMULATOR "Build the CUDA emulator where Boost.Context is found" ON)
if(TOKENDRAW_EMULATOR AND TOKENDRAW_TESTS)
  find_package(Boost CONFIG REQUIRED COMPONENTS context)
elseif(TOKENDRAW_EMULATOR)
  find_package(Boost CONFIG QUIET COMPONENTS context)
endif()
if(TARGET Boost::context)
  add_subdirectory(../emulator ${PROJECT_BINARY_DIR}/emulator)
else()
  message(STATUS "The back end cuda-emulated is left out: it needs Boost.Context")
endif()
