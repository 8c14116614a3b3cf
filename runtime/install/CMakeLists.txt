# What `cmake --install` gives. A wheel has less: see ../python/CMakeLists.txt.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(static.cmake)

# In the build tree, programs see the source folders; once installed, the one folder of headers.
get_target_property(header_folders riffle INTERFACE_INCLUDE_DIRECTORIES)
set_property(TARGET riffle PROPERTY INTERFACE_INCLUDE_DIRECTORIES
  "$<BUILD_INTERFACE:${header_folders}>")
list(TRANSFORM header_folders APPEND /) # their content, not themselves
if(NOT RIFFLE_MPI)
  set(left_out PATTERN riffle_mpi.h EXCLUDE)
endif()
install(DIRECTORY ${header_folders} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}
  FILES_MATCHING PATTERN *.h ${left_out})
install(TARGETS riffle riffle_static EXPORT riffle INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(TARGETS riffle_command)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/riffle)
install(EXPORT riffle NAMESPACE riffle:: FILE riffle-config.cmake DESTINATION ${package_folder})
# Later releases only add to the API.
write_basic_package_version_file(riffle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/riffle-config-version.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that `cmake --install --prefix` and a moved prefix both work.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(JOIN static_dependencies " " pc_private_libraries)
configure_file(riffle.pc.in riffle.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/riffle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
