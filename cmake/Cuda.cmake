# The standard headers that kernels include. For generated source, standard.cuh stands in for them.
set(lanefold_standard_headers algorithm array bit cmath complex cstddef cstdint cstring limits
  numeric string_view type_traits utility)

# Sets lanefold_has_cuda, and enables the language if so.
set(lanefold_has_cuda OFF)
if(LANEFOLD_CUDA STREQUAL "AUTO")
  find_program(LANEFOLD_NVCC nvcc HINTS ENV CUDA_HOME PATH_SUFFIXES bin)
  if(LANEFOLD_NVCC AND NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${LANEFOLD_NVCC})
  endif()
  if(CMAKE_CUDA_COMPILER)
    set(lanefold_has_cuda ON)
  endif()
elseif(LANEFOLD_CUDA)
  set(lanefold_has_cuda ON)
endif()

if(lanefold_has_cuda)
  # Ampere and Hopper, and PTX from which the driver compiles for later cards. CMake's own setting
  # would compile the source once for each, and the kernels need nothing that Ampere's PTX lacks.
  if(NOT CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES OFF)
    set(lanefold_cuda_code --gpu-architecture=compute_80 --gpu-code=sm_80,sm_90,compute_80)
  endif()
  # By default only PTX is compressed.
  list(APPEND lanefold_cuda_code -Xfatbin=-compress-all)
  enable_language(CUDA)
  find_package(CUDAToolkit 12 REQUIRED)
endif()
