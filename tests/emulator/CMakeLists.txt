# What makes the host compiler take a file as nvcc would.
set(device_pass -DLANEFOLD_DEVICE_PASS -fno-strict-aliasing -fsanitize=address,alignment
  -fno-sanitize-recover=all -fno-sanitize-address-use-after-scope)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # That check is off at run time, since it cannot follow fibers, and its code is slow to compile.
  list(APPEND device_pass --param=asan-use-after-return=0)
endif()
add_library(lanefold_emulated_pass INTERFACE)
target_link_libraries(lanefold_emulated_pass INTERFACE lanefold_internal)
target_compile_options(lanefold_emulated_pass INTERFACE ${device_pass} -O1)
if(CMAKE_DISABLE_PRECOMPILE_HEADERS)
  target_compile_options(lanefold_emulated_pass INTERFACE -include ${CMAKE_CURRENT_SOURCE_DIR}/thread.h)
endif()

add_library(lanefold_emulated_kernels OBJECT ${lanefold_device_sources})
target_link_libraries(lanefold_emulated_kernels PRIVATE lanefold_emulated_pass)
target_precompile_headers(lanefold_emulated_kernels PRIVATE thread.h <lanefold/define.h>)

# Takes the place of lanefold_gpu: the kernels' own source, run on the host.
add_library(lanefold_emulator OBJECT blocks.cc compiler.cc device.cc fiber.cc)
target_link_libraries(lanefold_emulator PUBLIC lanefold_internal)
target_link_options(lanefold_emulator PUBLIC -fsanitize=address,alignment)

# Generated source gets the same pass while the tests run. Optimising it would take longer than
# running it. Each compiled kernel is kept in a folder, which a change to any header empties.
set(kernels ${PROJECT_BINARY_DIR}/generated-kernels)
set(prelude ${CMAKE_CURRENT_BINARY_DIR}/prelude.h)
foreach(header IN LISTS lanefold_standard_headers)
  file(CONFIGURE OUTPUT standard/${header} CONTENT "// prelude.h has included standard.cuh.")
endforeach()
set(compiler ${CMAKE_CXX_COMPILER} -std=c++20 -fPIC -fvisibility=hidden -ffp-contract=off -Wno-psabi
  -I${CMAKE_CURRENT_BINARY_DIR}/standard -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
  ${device_pass} -O0)
add_custom_command(OUTPUT ${prelude}.gch DEPFILE ${prelude}.d
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${kernels}
  COMMAND ${compiler} -MD -MF ${prelude}.d -x c++-header ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h -o ${prelude}.gch)
target_sources(lanefold_emulator PRIVATE ${prelude}.gch)
list(JOIN compiler "' '" command)
set_property(SOURCE compiler.cc PROPERTY COMPILE_DEFINITIONS
  "LANEFOLD_COMPILER=\"'${command}' -include '${prelude}'\"" "LANEFOLD_KERNEL_FOLDER=\"${kernels}\"")

if(lanefold_has_cuda)
  add_executable(lanefold_compile_with_nvrtc compile_with_nvrtc.cc)
  target_link_libraries(lanefold_compile_with_nvrtc PRIVATE ${lanefold_parts})
endif()
