# What makes the host compiler take a file as nvcc would.
set(emulated_pass -DLANEFOLD_DEVICE_PASS -include ${CMAKE_CURRENT_SOURCE_DIR}/thread.h -O1
  -fno-strict-aliasing -fsanitize=address,alignment -fno-sanitize-recover=all
  -fno-sanitize-address-use-after-scope)

# Takes the place of lanefold_gpu: the kernels' own source, run on the host.
add_library(lanefold_emulator OBJECT blocks.cc compiler.cc device.cc fiber.cc ${lanefold_device_sources})
target_link_libraries(lanefold_emulator PUBLIC lanefold_internal)
set_source_files_properties(${lanefold_device_sources} PROPERTIES COMPILE_OPTIONS "${emulated_pass}")
target_link_options(lanefold_emulator PUBLIC -fsanitize=address,alignment)

# Generated source gets the same pass while the tests run, with its one header compiled beforehand.
# Optimising it would take longer than running it.
set(prelude ${CMAKE_CURRENT_BINARY_DIR}/prelude.h)
file(CONFIGURE OUTPUT ${prelude}
  CONTENT "#include \"${CMAKE_CURRENT_SOURCE_DIR}/thread.h\"\n#include \"lanefold/detail/cuda/generated.h\"\n")
set(compiler ${CMAKE_CXX_COMPILER} -std=c++20 -fPIC -fvisibility=hidden -ffp-contract=off -Wno-psabi
  -I${PROJECT_SOURCE_DIR}/include ${emulated_pass} -O0)
list(REMOVE_ITEM compiler -include ${CMAKE_CURRENT_SOURCE_DIR}/thread.h)
add_custom_command(OUTPUT ${prelude}.gch DEPFILE ${prelude}.d
  COMMAND ${compiler} -MD -MF ${prelude}.d -x c++-header ${prelude} -o ${prelude}.gch)
target_sources(lanefold_emulator PRIVATE ${prelude}.gch)
list(JOIN compiler "' '" command)
set_property(SOURCE compiler.cc PROPERTY COMPILE_DEFINITIONS
  "LANEFOLD_COMPILER=\"'${command}' -include '${prelude}'\"")
if(lanefold_has_cuda)
  target_link_libraries(lanefold_emulator PUBLIC lanefold_nvrtc)
  set_property(SOURCE compiler.cc APPEND PROPERTY COMPILE_DEFINITIONS LANEFOLD_HAS_NVRTC)
endif()

set(emulated_pass ${emulated_pass} PARENT_SCOPE)
