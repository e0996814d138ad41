add_library(lanefold_fuzz_objects OBJECT EXCLUDE_FROM_ALL
  c_api_fuzzer.cc
  call.cc
  clouds.cc
  clusters.cc
  damage.cc
  distance.cc
  draw_call.cc
  draw_values.cc
  geometry.cc
  kernels.cc
  layout.cc
  metric_calls.cc
  metrics.cc
  operand_memory.cc
  reference_arrays.cc
  reference_pairs.cc
  reference_softmin.cc
  refusal.cc
  rules.cc
  run.cc
  searches.cc
  sparse.cc
  tally.cc
  types.cc)
target_link_libraries(lanefold_fuzz_objects PRIVATE lanefold_headers)
target_compile_options(lanefold_fuzz_objects PRIVATE -Wall -Wextra)
set_target_properties(lanefold_fuzz_objects PROPERTIES UNITY_BUILD ON)

add_executable(lanefold_seeded_calls EXCLUDE_FROM_ALL seeded_calls.cc)
target_link_libraries(lanefold_seeded_calls PRIVATE lanefold_fuzz_objects ${lanefold_parts})

if(LANEFOLD_SANITIZE STREQUAL "address")
  # Not instrumented: the time goes to the library, and only its branches steer the search.
  target_compile_options(lanefold_fuzz_objects PRIVATE -O1 -Werror)
  target_compile_definitions(lanefold_fuzz_objects PRIVATE _GLIBCXX_ASSERTIONS)
  target_precompile_headers(lanefold_fuzz_objects PRIVATE
    <algorithm> <cmath> <memory> <optional> <span> <sstream> <vector>)
  add_executable(lanefold_fuzzer)
  target_link_libraries(lanefold_fuzzer PRIVATE lanefold_fuzz_objects ${lanefold_parts})
  target_link_options(lanefold_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
