# Sorts the library's sources by how they are compiled:
#   lanefold_kernel_sources  instantiate SIMD loops for every instruction set
#   lanefold_plain_sources   are all the others that the host compiler takes
#   lanefold_device_sources  go through nvcc, or the emulator's pass
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
set(lanefold_device_sources ${PROJECT_SOURCE_DIR}/src/backend/cuda/moves/kernels.cc)
list(REMOVE_ITEM sources ${lanefold_device_sources})
list(FILTER sources EXCLUDE REGEX "/src/backend/cuda/runtime/[^/]*$")
if(LANEFOLD_XBYAK_DIR)
  list(FILTER sources EXCLUDE REGEX "/src/backend/cpu/jit/absent.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "/src/backend/cpu/jit/x86_")
endif()

foreach(source IN LISTS sources)
  file(STRINGS ${source} includes REGEX "^#include ")
  if(includes MATCHES "operator/formula.h")
    list(APPEND lanefold_kernel_sources ${source})
    list(APPEND lanefold_device_sources ${source})
  elseif(includes MATCHES "cpu/dispatch.h")
    list(APPEND lanefold_kernel_sources ${source})
  elseif(includes MATCHES "cpu/targets.h|hwy/foreach_target.h")
    # The file has loops of its own, and Highway's passes over the targets happen only once.
    set_property(SOURCE ${source} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
    list(APPEND lanefold_kernel_sources ${source})
  else()
    # Small files spend most of their compile time on the templates that they have in common, so
    # those of one folder are compiled as one. Their private names must therefore differ.
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
    # The subfolders of the first three are too small to stand alone.
    string(REGEX MATCH "^(backend/cuda|core|operator|.*)/" folder ${name})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    list(APPEND lanefold_plain_sources ${source})
  endif()
endforeach()
