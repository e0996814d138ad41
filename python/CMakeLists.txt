find_package(Python 3.10 REQUIRED GLOBAL COMPONENTS Interpreter Development.Module NumPy
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# XLA's headers come with jaxlib. Without them the module serves everything but JAX's tracing.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import jaxlib; print(jaxlib.__path__[0])"
  OUTPUT_VARIABLE jaxlib_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_path(LANEFOLD_XLA_DIR xla/ffi/api/ffi.h HINTS ${jaxlib_folder}/include)
if(LANEFOLD_XLA_DIR)
  set_source_files_properties(native/xla_call.cc PROPERTIES
    COMPILE_DEFINITIONS LANEFOLD_HAS_XLA COMPILE_OPTIONS "-isystem;${LANEFOLD_XLA_DIR}")
endif()

# Builds an importable package in `folder`, whose Python files are links to the sources. `native`
# lists the module's sources or objects, and further arguments the libraries that hold lanefold.
function(lanefold_add_package target folder native)
  nanobind_add_module(${target} STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${native})
  target_link_libraries(${target} PRIVATE ${ARGN} Python::NumPy)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${folder}/lanefold LINKER_LANGUAGE CXX)
  file(MAKE_DIRECTORY ${folder}/lanefold)
  file(GLOB entries CONFIGURE_DEPENDS lanefold/*)
  list(FILTER entries EXCLUDE REGEX __pycache__)
  foreach(entry IN LISTS entries)
    cmake_path(GET entry FILENAME name)
    file(CREATE_LINK ${entry} ${folder}/lanefold/${name} SYMBOLIC)
  endforeach()
endfunction()

file(GLOB native CONFIGURE_DEPENDS native/*.cc)
lanefold_add_package(lanefold_python ${CMAKE_CURRENT_BINARY_DIR} "${native}" ${lanefold_parts})
# macOS binds each symbol to the library that it was linked with, and has no CUDA.
if(NOT APPLE)
  target_link_options(lanefold_python PRIVATE
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
  # Where pip puts the NVRTC that PyTorch and CuPy bring. The newer kind of tag would hide Python's own
  # search path, and with it the libstdc++ of a conda environment.
  target_link_options(lanefold_python PRIVATE LINKER:--disable-new-dtags)
  # Otherwise CMake pads the built module's search path with empty entries, which mean the current folder.
  set_target_properties(lanefold_python PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../nvidia/cu13/lib;$ORIGIN/../nvidia/cuda_nvrtc/lib")
endif()
install(TARGETS lanefold_python LIBRARY DESTINATION lanefold COMPONENT python EXCLUDE_FROM_ALL)
if(LANEFOLD_EMULATOR)
  lanefold_add_package(lanefold_emulated ${PROJECT_BINARY_DIR}/emulated
    $<TARGET_OBJECTS:lanefold_python> ${lanefold_emulated_parts})
endif()
