add_executable(lanefold_tests
  accuracy_test.cc
  allocation_test.cc
  cgroup_test.cc
  errors_test.cc
  float_mode_test.cc
  oracle.cc
  overlap_test.cc
  planning_test.cc
  run_test.cc
  support.cc
  threads_test.cc)
target_link_libraries(lanefold_tests PRIVATE lanefold_objects GTest::gtest_main)
# Optimising the tests themselves would cost more time than it saves.
target_compile_options(lanefold_tests PRIVATE -O0)

add_test(NAME lanefold_tests COMMAND lanefold_tests --gtest_brief=1)
