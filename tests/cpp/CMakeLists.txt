# Kept apart from the tests, which are not optimised: these hold the kernels under test.
set(test_operators operators/arithmetic.cc operators/casts.cc operators/folds.cc operators/functions.cc)
add_library(lanefold_test_operators OBJECT ${test_operators})
target_link_libraries(lanefold_test_operators PRIVATE lanefold_internal)
target_compile_options(lanefold_test_operators PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-O1>)

add_executable(lanefold_tests
  accuracy_test.cc
  allocation_test.cc
  c_api_test.cc
  cast_test.cc
  cgroup_test.cc
  errors_test.cc
  expression_test.cc
  float_mode_test.cc
  fold_test.cc
  formula_support.cc
  function_test.cc
  gpu_planning_test.cc
  oracle.cc
  overlap_test.cc
  planning_test.cc
  progress_test.cc
  run_test.cc
  support.cc
  threads_test.cc
  ulp.cc)
target_link_libraries(lanefold_tests PRIVATE ${lanefold_parts} lanefold_test_operators GTest::gtest_main)
# Optimising the tests themselves would cost more time than it saves.
target_compile_options(lanefold_tests PRIVATE -O0)

add_test(NAME lanefold_tests COMMAND lanefold_tests --gtest_brief=1)

add_executable(lanefold_ulp_sweep EXCLUDE_FROM_ALL formula_support.cc support.cc ulp.cc ulp_sweep.cc)
target_link_libraries(lanefold_ulp_sweep PRIVATE ${lanefold_parts} lanefold_test_operators GTest::gtest)

set(compiler ${CMAKE_CXX_COMPILER} -std=c++20 -Wno-psabi -I${PROJECT_SOURCE_DIR}/include
  -I${LANEFOLD_HIGHWAY_DIR})
foreach(mistake capture unsupported_dtype wrong_arity)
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
set_tests_properties(installed_examples PROPERTIES SKIP_RETURN_CODE 77)
