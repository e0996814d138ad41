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

set(kernels)
set(schedules)
set(planners)
foreach(source ${sources})
  file(STRINGS ${source} dispatches REGEX "#include \"lanefold/detail/cpu/dispatch.h\"")
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${source})
  if(name STREQUAL "src/backend/cpu/search/loops.cc")
    # It brings its own loops, which the precompiled header would shut out.
    set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    list(APPEND kernels ${source})
  elseif(dispatches OR source IN_LIST lanefold_device_sources)
    list(APPEND kernels ${source})
  elseif(name MATCHES "^src/(core|backend/cpu)/" AND NOT name MATCHES "(plan|tiling).cc")
    list(APPEND schedules ${source})
  else()
    list(APPEND planners ${source})
  endif()
endforeach()

# Linked after lanefold_internal, since a target's own options would come first and be overridden.
add_library(lanefold_kernel_options INTERFACE)
target_compile_options(lanefold_kernel_options INTERFACE ${kernel_options})

add_library(lanefold_kernels OBJECT ${kernels})
target_link_libraries(lanefold_kernels PRIVATE lanefold_internal lanefold_kernel_options)
target_precompile_headers(lanefold_kernels PRIVATE <lanefold/define.h>)

add_library(lanefold_schedules OBJECT ${schedules})
target_link_libraries(lanefold_schedules PRIVATE lanefold_internal)
target_compile_options(lanefold_schedules PRIVATE -O1 ${coverage})
target_precompile_headers(lanefold_schedules PRIVATE ${common_headers})

lanefold_use_unity_groups(lanefold_schedules)

set_property(TARGET lanefold_objects PROPERTY SOURCES ${planners})
target_compile_options(lanefold_objects PRIVATE -O0 ${coverage})

list(APPEND lanefold_parts lanefold_kernels lanefold_schedules)
