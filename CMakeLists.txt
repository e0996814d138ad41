cmake_minimum_required(VERSION 3.24)
# Before the project, which would first complain of the compiler.
if(CMAKE_HOST_WIN32 OR CMAKE_SYSTEM_NAME STREQUAL "Windows")
  message(FATAL_ERROR "lanefold does not build on Windows. Use WSL, and install it there.")
endif()
project(lanefold VERSION 0.1.0 LANGUAGES CXX)

option(LANEFOLD_PYTHON "Build the Python package" OFF)
option(LANEFOLD_TESTS "Build the C++ tests" OFF)
option(LANEFOLD_BENCH "Build the benchmark's C++ parts" OFF)
option(LANEFOLD_EMULATOR "Build the tests' emulator of CUDA blocks, as a Python package" OFF)
set(LANEFOLD_CUDA AUTO CACHE STRING "Build the CUDA back end: ON, OFF, or AUTO for where nvcc is found")
set(LANEFOLD_WIDEST_TARGET avx512 CACHE STRING "The widest x86 target to compile: baseline, avx2 or avx512")
set(LANEFOLD_SANITIZE "" CACHE STRING "For scripts/sanitize: address or thread")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  if(PROJECT_IS_TOP_LEVEL)
    set(CMAKE_BUILD_TYPE Release)
  else()
    add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O3>)
  endif()
endif()
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)
include(cmake/LanefoldOperators.cmake)
include(cmake/Sources.cmake)

# What any code that includes lanefold's headers needs.
add_library(lanefold_headers INTERFACE)
target_compile_features(lanefold_headers INTERFACE cxx_std_20)
target_include_directories(lanefold_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(lanefold_headers SYSTEM INTERFACE
  $<BUILD_INTERFACE:${LANEFOLD_HIGHWAY_DIR}> $<BUILD_INTERFACE:${LANEFOLD_DLPACK_DIR}>)
# A formula rounds where it is written to, and nowhere else.
target_compile_options(lanefold_headers INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-Wno-psabi>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-std=c++20;--fmad=false;--expt-relaxed-constexpr>")

# What the project's own code needs besides.
add_library(lanefold_internal INTERFACE)
target_link_libraries(lanefold_internal INTERFACE lanefold_headers Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(lanefold_internal INTERFACE src)
target_include_directories(lanefold_internal SYSTEM INTERFACE ${LANEFOLD_XBYAK_DIR})
target_compile_options(lanefold_internal INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-math-errno>"
  # GCC takes the files of a unity group for headers.
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>
  # GCC otherwise spends an eighth of its time collecting garbage, to save a quarter of its memory.
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=800000>)
set(lanefold_targets baseline avx2 avx512)
list(FIND lanefold_targets "${LANEFOLD_WIDEST_TARGET}" widest)
if(widest EQUAL -1)
  message(FATAL_ERROR "LANEFOLD_WIDEST_TARGET must be baseline, avx2 or avx512")
endif()
target_compile_definitions(lanefold_internal INTERFACE LANEFOLD_WIDEST_TARGET=${widest})

# Compiled once, for the shared library, the Python module and the tests.
add_library(lanefold_objects OBJECT ${lanefold_plain_sources})
add_library(lanefold_kernels OBJECT ${lanefold_kernel_sources})
set(lanefold_host_parts lanefold_objects lanefold_kernels)
target_link_libraries(lanefold_objects PUBLIC lanefold_internal)
target_link_libraries(lanefold_kernels PUBLIC lanefold_internal)
set_target_properties(lanefold_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
# Parsing these would take most of the time of each small file.
set(common_headers <algorithm> <chrono> <cmath> <sstream> <thread> <lanefold/lanefold.h>)
target_precompile_headers(lanefold_objects PRIVATE ${common_headers})
target_precompile_headers(lanefold_kernels PRIVATE <lanefold/define.h>)
# Options for whatever uses that header, such as the tests' operators.
add_library(lanefold_kernel_options INTERFACE)
target_link_libraries(lanefold_kernels PRIVATE lanefold_kernel_options)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  # A precompiled header loses the pragma with which Highway silences GCC's own intrinsics.
  target_compile_options(lanefold_kernel_options INTERFACE -Wno-maybe-uninitialized)
endif()
# Its thousands of template instances each run once for a formula.
set_property(SOURCE src/graph/functions.cc PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
set_property(SOURCE src/core/machine.cc src/c/c_api.cc
  PROPERTY COMPILE_DEFINITIONS LANEFOLD_VERSION="${PROJECT_VERSION}")

if(lanefold_has_cuda)
  include(cmake/Nvrtc.cmake)
  add_library(lanefold_gpu OBJECT src/backend/cuda/runtime/cuda.cc)
  lanefold_add_cuda_pass(lanefold_gpu ${lanefold_device_sources})
  target_compile_options(lanefold_gpu PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:${lanefold_cuda_code}>")
  target_link_libraries(lanefold_gpu PUBLIC lanefold_internal lanefold_nvrtc CUDA::cudart_static)
else()
  add_library(lanefold_gpu OBJECT src/backend/cuda/runtime/absent.cc)
  target_link_libraries(lanefold_gpu PUBLIC lanefold_internal)
endif()
if(LANEFOLD_SANITIZE)
  include(cmake/Sanitize.cmake)
endif()
set(lanefold_parts ${lanefold_host_parts} lanefold_gpu)
set(lanefold_emulated_parts ${lanefold_host_parts} lanefold_emulator lanefold_emulated_kernels)

add_library(lanefold SHARED)
add_library(lanefold::lanefold ALIAS lanefold)
target_link_libraries(lanefold PUBLIC lanefold_headers PRIVATE ${lanefold_parts})
if(NOT APPLE)
  target_link_options(lanefold PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)
endif()
# Before 1.0, a minor release may change the layout of classes.
set_target_properties(lanefold PROPERTIES LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
include(cmake/Install.cmake)

if(LANEFOLD_PYTHON)
  add_subdirectory(python)
endif()
if(LANEFOLD_EMULATOR)
  add_subdirectory(tests/emulator)
endif()
if(LANEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
  add_subdirectory(tests/fuzz)
endif()
if(LANEFOLD_BENCH)
  add_executable(lanefold_limits bench/limits.cc)
  target_link_libraries(lanefold_limits PRIVATE ${lanefold_parts})
  set_property(SOURCE bench/limits.cc PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
  add_library(lanefold_expression MODULE bench/fused_expression.cc)
  target_link_libraries(lanefold_expression PRIVATE lanefold)
endif()
