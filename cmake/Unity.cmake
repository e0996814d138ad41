# Small files spend most of their compile time on the templates that they have in common, so those of
# one folder are compiled as one. Their private names must therefore differ.

function(lanefold_use_unity_groups)
  set_target_properties(${ARGN} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# Files that compile kernels stay alone: they are long, and Highway includes some of them again.
function(lanefold_group_by_folder)
  foreach(source IN LISTS ARGN)
    file(STRINGS ${source} has_kernels
      REGEX "^#include \"(operator/formula|lanefold/detail/cpu/(dispatch|targets)).h\"")
    if(NOT has_kernels)
      file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
      # The subfolders of the first three are too small to stand alone.
      string(REGEX MATCH "^(backend/cuda|core|operator|.*)/" folder ${name})
      string(MAKE_C_IDENTIFIER ${folder} group)
      set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
    endif()
  endforeach()
endfunction()
