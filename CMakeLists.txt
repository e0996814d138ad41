cmake_minimum_required(VERSION 3.24)
project(lanefold VERSION 0.1.0 LANGUAGES CXX)

option(LANEFOLD_PYTHON "Build the Python package" OFF)
option(LANEFOLD_TESTS "Build the C++ tests" OFF)
option(LANEFOLD_BENCH "Build the program that measures the machine's limits" OFF)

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
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

include(cmake/Dependencies.cmake)

# What any code that includes lanefold's headers needs.
add_library(lanefold_headers INTERFACE)
target_compile_features(lanefold_headers INTERFACE cxx_std_20)
target_include_directories(lanefold_headers INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(lanefold_headers SYSTEM INTERFACE
  $<BUILD_INTERFACE:${LANEFOLD_HIGHWAY_DIR}> $<BUILD_INTERFACE:${LANEFOLD_DLPACK_DIR}>)
# A formula rounds where it is written to, and nowhere else.
target_compile_options(lanefold_headers INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off>)

# What the project's own code needs besides.
add_library(lanefold_internal INTERFACE)
target_link_libraries(lanefold_internal INTERFACE lanefold_headers Threads::Threads)
target_include_directories(lanefold_internal INTERFACE src)
target_compile_options(lanefold_internal INTERFACE
  $<$<COMPILE_LANGUAGE:CXX>:-Wall -Wextra -Wno-psabi -fno-math-errno>)

# Compiled once, for the shared library, the Python module and the tests. The slowest come first.
add_library(lanefold_objects OBJECT
  src/ops/distance_kernels.cc
  src/ops/gradient_kernels.cc
  src/core/available_cpus.cc
  src/core/dlpack.cc
  src/core/dtype.cc
  src/core/machine.cc
  src/core/memory.cc
  src/core/tensor.cc
  src/core/thread_pool.cc
  src/cpu/codec.cc
  src/cpu/pair_backward.cc
  src/cpu/pair_folder.cc
  src/cpu/pair_forward.cc
  src/cpu/pair_weights.cc
  src/cpu/run_map.cc
  src/ops/cdist.cc
  src/ops/checks.cc
  src/ops/norm_choice.cc
  src/ops/operator.cc
  src/ops/prepared_call.cc
  src/ops/registry.cc
  src/plan/fill.cc
  src/plan/pair_tiling.cc
  src/plan/pairwise.cc
  src/plan/plan.cc)
target_link_libraries(lanefold_objects PUBLIC lanefold_internal)
set_property(SOURCE src/core/machine.cc PROPERTY COMPILE_DEFINITIONS LANEFOLD_VERSION="${PROJECT_VERSION}")

add_library(lanefold SHARED)
add_library(lanefold::lanefold ALIAS lanefold)
target_link_libraries(lanefold PUBLIC lanefold_headers PRIVATE lanefold_objects)
set_target_properties(lanefold PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

if(LANEFOLD_PYTHON)
  add_subdirectory(python)
endif()
if(LANEFOLD_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(LANEFOLD_BENCH)
  add_executable(lanefold_limits bench/limits.cc)
  target_link_libraries(lanefold_limits PRIVATE lanefold_objects)
  set_property(SOURCE bench/limits.cc PROPERTY COMPILE_OPTIONS -ffp-contract=fast)
endif()
