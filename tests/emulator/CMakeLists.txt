# What makes the host compiler take a file as nvcc would.
set(emulated_pass -DLANEFOLD_DEVICE_PASS -include ${CMAKE_CURRENT_SOURCE_DIR}/thread.h -O1
  -fno-strict-aliasing -fsanitize=address,alignment -fno-sanitize-recover=all
  -fno-sanitize-address-use-after-scope)

# Takes the place of lanefold_gpu: the kernels' own source, run on the host.
add_library(lanefold_emulator OBJECT blocks.cc device.cc fiber.cc ${lanefold_device_sources})
target_link_libraries(lanefold_emulator PUBLIC lanefold_internal)
set_source_files_properties(${lanefold_device_sources} PROPERTIES COMPILE_OPTIONS "${emulated_pass}")
target_link_options(lanefold_emulator PUBLIC -fsanitize=address,alignment)
set(emulated_pass ${emulated_pass} PARENT_SCOPE)
