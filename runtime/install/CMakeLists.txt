# What `cmake --install` gives. A wheel has less: see ../python/CMakeLists.txt.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
include(manual.cmake)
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
install_manual(${CMAKE_INSTALL_MANDIR} ${CMAKE_INSTALL_DATADIR})
# Beside the job scripts. The demo streams the checkout's own text, so it stays there.
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs/examples DESTINATION share/riffle
  PATTERN __pycache__ EXCLUDE PATTERN demo.sh EXCLUDE)

configure_file(modulefile.in modulefile @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/modulefile DESTINATION share/modulefiles/riffle
  RENAME ${PROJECT_VERSION})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/riffle)
install(EXPORT riffle NAMESPACE riffle:: FILE riffle-config.cmake DESTINATION ${package_folder})
# Later releases only add to the API.
write_basic_package_version_file(riffle-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/riffle-config-version.cmake DESTINATION ${package_folder})

# Relative to the file itself, so that `cmake --install --prefix` and a moved prefix both work.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
# A program must also find the libraries when it starts, as one that CMake builds does.
set(pc_private_libraries ${static_dependencies})
if(CMAKE_INSTALL_RPATH_USE_LINK_PATH AND NOT CMAKE_SKIP_INSTALL_RPATH AND NOT CMAKE_SKIP_RPATH)
  set(pc_run_path "-Wl,-rpath,\${libdir} ")
  foreach(library IN LISTS static_dependencies)
    cmake_path(GET library PARENT_PATH folder)
    if(library MATCHES "^/.*\\.so" AND NOT folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
      list(APPEND pc_private_libraries -Wl,-rpath,${folder})
    endif()
  endforeach()
  list(REMOVE_DUPLICATES pc_private_libraries)
endif()
list(JOIN pc_private_libraries " " pc_private_libraries)
configure_file(riffle.pc.in riffle.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/riffle.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
