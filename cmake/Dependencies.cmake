# Each dependency is the installed copy if there is one, else a download pinned by hash.
include(FetchContent)

# Sets `variable` to the folder that holds `header`. Only headers are used of these libraries.
function(lanefold_find_headers variable name header subfolder url sha256)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(STATUS "${name} is not installed; downloading it")
    FetchContent_Declare(${name} URL ${url} URL_HASH SHA256=${sha256} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    if(NOT EXISTS ${${name}_SOURCE_DIR}/${subfolder}/${header})
      message(FATAL_ERROR "${name} is neither installed nor downloaded. Install it, or set "
        "${variable} to the folder that holds ${header}.")
    endif()
    set(${variable} ${${name}_SOURCE_DIR}/${subfolder} PARENT_SCOPE)
  endif()
endfunction()

lanefold_find_headers(LANEFOLD_HIGHWAY_DIR highway hwy/highway.h .
  https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
  e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c)

lanefold_find_headers(LANEFOLD_DLPACK_DIR dlpack dlpack/dlpack.h include
  https://github.com/dmlc/dlpack/archive/refs/tags/v1.3.tar.gz
  f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  lanefold_find_headers(LANEFOLD_XBYAK_DIR xbyak xbyak/xbyak.h .
    https://github.com/herumi/xbyak/archive/v7.37.tar.gz
    eb66c5d23d3983dd855cb230e0dcb02fa24307bdfa826844ec94491a344aacaf)
endif()

find_package(Threads REQUIRED)

if(LANEFOLD_TESTS)
  set(INSTALL_GTEST OFF)
  FetchContent_Declare(googletest
    URL https://github.com/google/googletest/releases/download/v1.17.0/googletest-1.17.0.tar.gz
    URL_HASH SHA256=65fab701d9829d38cb77c14acdc431d2108bfdbf8979e40eb8ae567edf10b27c
    FIND_PACKAGE_ARGS NAMES GTest)
  FetchContent_MakeAvailable(googletest)
endif()
