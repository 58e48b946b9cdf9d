file(GLOB sources CONFIGURE_DEPENDS api/*.cpp capi/*.cpp cpu/*.cpp cuda/*.cpp request/*.cpp
  speculate/*.cpp)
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
target_link_libraries(tokendraw PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> Threads::Threads)
if(hwy_FOUND)
  target_link_libraries(tokendraw PRIVATE hwy::hwy hwy::hwy_contrib)
else()
  # A Highway that was fetched is not installed, so an archive has to hold its code.
  target_link_libraries(tokendraw PRIVATE "$<BUILD_INTERFACE:hwy::hwy;hwy::hwy_contrib>")
  target_sources(tokendraw PRIVATE
    "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,STATIC_LIBRARY>:$<TARGET_OBJECTS:hwy>;$<TARGET_OBJECTS:hwy_contrib>>")
endif()
set_target_properties(tokendraw PROPERTIES CXX_VISIBILITY_PRESET hidden)
# The SONAME changes only if the C ABI breaks. A wheel holds one file, and no links to it.
if(NOT SKBUILD)
  set_target_properties(tokendraw PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
endif()

# One answer everywhere needs every multiplication and addition to round on its own.
target_compile_options(tokendraw PRIVATE
  $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math
                            -fno-strict-aliasing>)
# The shared arithmetic is plain loops, which GCC vectorises only at this level.
# Its scheduler then interleaves the copies of an unrolled loop.
set(interleave "$<$<CXX_COMPILER_ID:GNU>:-fweb;-fschedule-insns;-fsched-pressure;-fno-ipa-cp-clone>")
# Clang flattens only one level of calls, and a call that is left keeps its loop scalar.
set(flatten "$<$<CXX_COMPILER_ID:Clang,AppleClang>:-mllvm;-inline-threshold=1500>")
if(NOT TOKENDRAW_SANITIZE)
  set_source_files_properties(cpu/kernel.cpp PROPERTIES
    COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3;${interleave};${flatten}>")
endif()
# The emulator's time goes to switching threads, so more optimisation would only slow the build.
set_source_files_properties(cuda/runtime_emulated.cpp PROPERTIES COMPILE_OPTIONS -O1)

if(TOKENDRAW_CUDA)
  target_sources(tokendraw PRIVATE cuda/runtime.cu)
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
  target_sources(tokendraw PRIVATE cuda/runtime_absent.cpp)
endif()
