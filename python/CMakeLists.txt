find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NB_SUPPRESS_WARNINGS native/module.cc native/operands.cc)
target_link_libraries(_native PRIVATE lanefold_objects Python::NumPy)
install(TARGETS _native LIBRARY DESTINATION lanefold COMPONENT python EXCLUDE_FROM_ALL)

# The build folder holds an importable package, whose sources are links to these.
set(package ${CMAKE_CURRENT_BINARY_DIR}/lanefold)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS lanefold/*.py lanefold/*.pyi lanefold/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
add_custom_target(lanefold_python DEPENDS _native)
