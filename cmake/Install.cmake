include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lanefold)
install(TARGETS lanefold lanefold_headers EXPORT lanefold
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lanefold TYPE INCLUDE)
install(EXPORT lanefold NAMESPACE lanefold:: FILE lanefoldTargets.cmake DESTINATION ${package_folder})

# Users' code needs Highway's and DLPack's headers too. A downloaded copy is installed beside ours.
set(dependency_folders)
foreach(headers ${LANEFOLD_HIGHWAY_DIR}/hwy ${LANEFOLD_DLPACK_DIR}/dlpack)
  cmake_path(IS_PREFIX FETCHCONTENT_BASE_DIR ${headers} NORMALIZE downloaded)
  if(downloaded)
    install(DIRECTORY ${headers} TYPE INCLUDE FILES_MATCHING PATTERN *.h)
  else()
    cmake_path(GET headers PARENT_PATH folder)
    list(APPEND dependency_folders ${folder})
  endif()
endforeach()
list(REMOVE_DUPLICATES dependency_folders)
list(TRANSFORM dependency_folders PREPEND -I OUTPUT_VARIABLE dependency_flags)
list(JOIN dependency_flags " " dependency_flags)

configure_package_config_file(cmake/lanefoldConfig.cmake.in lanefoldConfig.cmake
  INSTALL_DESTINATION ${package_folder})
write_basic_package_version_file(lanefoldConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/lanefoldConfig.cmake
  ${PROJECT_BINARY_DIR}/lanefoldConfigVersion.cmake cmake/LanefoldOperators.cmake
  DESTINATION ${package_folder})

# Paths are relative to the file itself, so that an installation can be moved.
file(RELATIVE_PATH headers_from_pkgconfig
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lanefold.pc.in lanefold.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lanefold.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
