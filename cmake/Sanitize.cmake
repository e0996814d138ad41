# The builds of scripts/sanitize. Instrumented code compiles slowly, so only what runs in loops is
# optimised, and the large headers are parsed once.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "LANEFOLD_SANITIZE needs Clang")
endif()

set(kernel_options -O1)
set(coverage)
if(LANEFOLD_SANITIZE STREQUAL "address")
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  # Checking pointer arithmetic forces a kernel's arrays of registers into memory, and takes four
  # times as long to compile. Each load and store is still checked.
  list(APPEND kernel_options
    -fno-sanitize=pointer-overflow -fsanitize-address-outline-instrumentation)
  # What libFuzzer steers by. It is cheap enough for the tests to share the objects.
  set(coverage -fsanitize-coverage=inline-8bit-counters,pc-table)
elseif(LANEFOLD_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "LANEFOLD_SANITIZE must be address or thread")
endif()
target_compile_options(lanefold_internal INTERFACE ${sanitizers} -Werror)
target_link_options(lanefold_internal INTERFACE ${sanitizers})
target_compile_definitions(lanefold_internal INTERFACE _GLIBCXX_ASSERTIONS)

set(schedules ${lanefold_plain_sources})
list(FILTER schedules INCLUDE REGEX "/src/(core|spatial|backend/cpu)/")
list(FILTER schedules EXCLUDE REGEX "(plan|tiling).cc$")
set(planners ${lanefold_plain_sources})
list(REMOVE_ITEM planners ${schedules})

# These are linked after lanefold_internal, so they override its options.
target_compile_options(lanefold_kernel_options INTERFACE ${kernel_options})

add_library(lanefold_schedules OBJECT ${schedules})
target_link_libraries(lanefold_schedules PRIVATE lanefold_internal)
target_compile_options(lanefold_schedules PRIVATE -O1 ${coverage})
target_precompile_headers(lanefold_schedules PRIVATE ${common_headers})
set_target_properties(lanefold_schedules PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

set_property(TARGET lanefold_objects PROPERTY SOURCES ${planners})
target_compile_options(lanefold_objects PRIVATE -O0 ${coverage})

list(APPEND lanefold_host_parts lanefold_schedules)
