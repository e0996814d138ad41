# Compiles generated source at run time. The kernels' headers travel inside the library, so that a
# user needs neither them nor a toolkit.
file(GLOB device_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
  include/lanefold/detail/core/*.h include/lanefold/detail/expr/*.h include/lanefold/detail/cuda/*.h)
set(entries)
function(lanefold_embed name path)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(READ ${path} text)
  set(entries "${entries}{\"${name}\", R\"header(${text})header\"},\n" PARENT_SCOPE)
endfunction()
foreach(header IN LISTS device_headers)
  lanefold_embed(${header} ${PROJECT_SOURCE_DIR}/include/${header})
endforeach()
lanefold_embed(standard ${PROJECT_SOURCE_DIR}/src/backend/cuda/runtime/standard.cuh)
foreach(header ${lanefold_standard_headers} initializer_list)
  string(APPEND entries "{\"${header}\", \"#include <standard>\"},\n")
endforeach()
file(CONFIGURE OUTPUT embedded/headers.inc CONTENT "@entries@" @ONLY)

add_library(lanefold_nvrtc STATIC src/backend/cuda/runtime/nvrtc.cc)
target_link_libraries(lanefold_nvrtc PUBLIC lanefold_internal)
target_include_directories(lanefold_nvrtc SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/embedded)
