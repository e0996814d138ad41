# Kept apart from the tests, which are not optimised: these hold the kernels under test.
set(test_operators operators/arithmetic.cc operators/casts.cc operators/folds.cc operators/functions.cc)
add_library(lanefold_test_operators OBJECT ${test_operators})
target_link_libraries(lanefold_test_operators PRIVATE lanefold_internal lanefold_kernel_options)
target_compile_options(lanefold_test_operators PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)
if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
  target_precompile_headers(lanefold_test_operators REUSE_FROM lanefold_kernels)
endif()

if(lanefold_has_cuda)
  # Only compiled here. The emulator runs the same source.
  add_library(lanefold_test_kernels OBJECT)
  lanefold_add_cuda_pass(lanefold_test_kernels ${test_operators})
  target_link_libraries(lanefold_test_kernels PRIVATE lanefold_headers)
  set_target_properties(lanefold_test_kernels PROPERTIES CUDA_ARCHITECTURES 90-virtual CUDA_COMPILER_LAUNCHER "")
endif()

# Optimising the tests themselves would cost more time than it saves.
add_library(lanefold_test_options INTERFACE)
target_link_libraries(lanefold_test_options INTERFACE lanefold_internal GTest::gtest_main)
target_compile_options(lanefold_test_options INTERFACE -O0)

if(lanefold_has_cuda)
  # The test defines the CUDA runtime's functions, so it takes only the toolkit's headers.
  add_executable(lanefold_cuda_runtime_tests cuda_runtime_test.cc nvrtc_test.cc
    ${PROJECT_SOURCE_DIR}/src/backend/cuda/runtime/cuda.cc)
  target_include_directories(lanefold_cuda_runtime_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(lanefold_cuda_runtime_tests PRIVATE ${lanefold_host_parts} lanefold_nvrtc lanefold_test_options)
  add_test(NAME lanefold_cuda_runtime_tests COMMAND lanefold_cuda_runtime_tests --gtest_brief=1)
endif()

add_library(lanefold_formula_tests OBJECT
  cast_test.cc expression_test.cc fold_test.cc formula_support.cc function_test.cc metric_test.cc ulp.cc)
target_link_libraries(lanefold_formula_tests PUBLIC lanefold_test_options)

# What ThreadSanitizer runs.
add_library(lanefold_threaded_tests OBJECT
  float_mode_test.cc
  kernel_test.cc
  processes.cc
  progress_test.cc
  support.cc
  thread_failure_test.cc
  search_test.cc
  threads_test.cc
  throwing_callback_test.cc)
target_link_libraries(lanefold_threaded_tests PUBLIC lanefold_test_options)

add_executable(lanefold_tests
  accuracy_test.cc
  allocation_failure_test.cc
  allocation_test.cc
  allocator.cc
  bound_test.cc
  c_api_test.cc
  cgroup_test.cc
  errors_test.cc
  fork_test.cc
  gpu_planning_test.cc
  idle_strides_test.cc
  oracle.cc
  overlap_test.cc
  ownership_test.cc
  planning_test.cc
  run_test.cc
  small_calls.cc)
target_link_libraries(lanefold_tests PRIVATE
  ${lanefold_parts} lanefold_test_operators lanefold_formula_tests lanefold_threaded_tests)
# So that allocator.cc sees the blocks that hold tensors too.
target_link_options(lanefold_tests PRIVATE LINKER:--wrap=malloc)
add_test(NAME lanefold_tests COMMAND lanefold_tests --gtest_brief=1)

set_target_properties(lanefold_tests lanefold_formula_tests lanefold_threaded_tests
  PROPERTIES UNITY_BUILD ON)
# It replaces the allocation functions, which the others must not see inlined.
set_property(SOURCE allocator.cc PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)

if(LANEFOLD_SANITIZE)
  add_executable(lanefold_thread_tests)
  target_link_libraries(lanefold_thread_tests PRIVATE ${lanefold_parts} lanefold_threaded_tests)
  target_precompile_headers(lanefold_formula_tests PRIVATE <gtest/gtest.h> ${common_headers})
  target_precompile_headers(lanefold_threaded_tests REUSE_FROM lanefold_formula_tests)
  target_precompile_headers(lanefold_tests REUSE_FROM lanefold_formula_tests)
  target_compile_options(lanefold_tests PRIVATE -fPIC) # As that header was compiled.
endif()

if(LANEFOLD_EMULATOR)
  add_library(lanefold_emulated_operators OBJECT ${test_operators})
  target_link_libraries(lanefold_emulated_operators PRIVATE lanefold_emulated_pass)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS)
    target_precompile_headers(lanefold_emulated_operators REUSE_FROM lanefold_emulated_kernels)
  endif()
  add_executable(lanefold_emulated_tests support.cc)
  set_target_properties(lanefold_emulated_tests PROPERTIES ENABLE_EXPORTS ON)
  target_compile_definitions(lanefold_emulated_tests PRIVATE LANEFOLD_EMULATED)
  target_link_libraries(lanefold_emulated_tests PRIVATE ${lanefold_emulated_parts}
    lanefold_test_operators lanefold_emulated_operators lanefold_formula_tests)
  add_test(NAME lanefold_emulated_tests COMMAND lanefold_emulated_tests --gtest_brief=1)
  set_tests_properties(lanefold_emulated_tests PROPERTIES
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0:detect_stack_use_after_return=0)
endif()

add_executable(lanefold_ulp_sweep EXCLUDE_FROM_ALL formula_support.cc support.cc ulp.cc ulp_sweep.cc)
target_link_libraries(lanefold_ulp_sweep PRIVATE ${lanefold_parts} lanefold_test_operators GTest::gtest)

set(compiler ${CMAKE_CXX_COMPILER} -std=c++20 -Wno-psabi -DLANEFOLD_WIDEST_TARGET=0 -I${PROJECT_SOURCE_DIR}/include
  -I${LANEFOLD_HIGHWAY_DIR})
foreach(mistake capture incomplete_metric unsupported_dtype wrong_arity)
  add_test(NAME refuses_${mistake} COMMAND ${CMAKE_COMMAND} "-DCOMPILER=${compiler}"
    -DSOURCE=${CMAKE_CURRENT_SOURCE_DIR}/refused/${mistake}.cc
    -P ${CMAKE_CURRENT_SOURCE_DIR}/refused/check.cmake)
endforeach()

set(example_options)
if(lanefold_has_cuda)
  set(example_options -DEXAMPLES_CUDA=ON -DCMAKE_CUDA_COMPILER=${CMAKE_CUDA_COMPILER})
endif()
add_test(NAME installed_examples
  COMMAND ${PROJECT_SOURCE_DIR}/tests/installed/run.sh ${PROJECT_BINARY_DIR} ${example_options})
# The longest test starts first, or it would end alone on one core.
set_tests_properties(installed_examples PROPERTIES SKIP_RETURN_CODE 77 COST 100 LABELS slow)
