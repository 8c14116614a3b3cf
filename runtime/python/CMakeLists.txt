# What a wheel holds beside the Python files. It can hold no links, so the library has one name.
set_property(TARGET riffle PROPERTY VERSION)
set_property(TARGET riffle PROPERTY SOVERSION)
install(TARGETS riffle DESTINATION riffle)
if(RIFFLE_MPI)
  install(TARGETS riffle_command DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  # `./dev wheel` bundles the libraries, and the command must find them by a relative path. Such a
  # path exists only inside the package, since pip may put scripts anywhere.
  install(TARGETS riffle_command DESTINATION riffle/bin)
  install(PROGRAMS ../install/wheel/start_command.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME riffle)
endif()

# pip puts these under the environment's prefix, where `man` looks once its bin is on the PATH.
include(../install/manual.cmake)
install_manual(${SKBUILD_DATA_DIR}/share/man ${SKBUILD_DATA_DIR}/share)
