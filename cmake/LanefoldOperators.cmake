# Has nvcc compile files that use LANEFOLD_OPERATOR, which gives their operators CUDA kernels.
function(lanefold_add_cuda_pass target)
  foreach(source IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM stem)
    cmake_path(GET source PARENT_PATH folder)
    string(MD5 hash ${folder})
    string(SUBSTRING ${hash} 0 8 hash)
    set(wrapper ${CMAKE_CURRENT_BINARY_DIR}/${target}_cuda/${hash}/${stem}.cu)
    file(CONFIGURE OUTPUT ${wrapper} CONTENT "#include \"@source@\"\n" @ONLY)
    target_sources(${target} PRIVATE ${wrapper})
  endforeach()
endfunction()

# Adds files that hold only LANEFOLD_OPERATOR definitions and their formulas to a target. If the
# project has enabled the CUDA language, the operators run on CUDA devices too.
function(lanefold_add_operators target)
  target_sources(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE lanefold::lanefold)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(CUDA IN_LIST languages)
    lanefold_add_cuda_pass(${target} ${ARGN})
  endif()
endfunction()
