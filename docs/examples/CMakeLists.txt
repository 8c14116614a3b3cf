# A part of Riffle's build, or a project of its own that uses an installed Riffle.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.22)
  project(riffle_examples LANGUAGES C)
  find_package(riffle REQUIRED)
  add_library(riffle ALIAS riffle::riffle)
  get_target_property(headers riffle INTERFACE_INCLUDE_DIRECTORIES)
  if(EXISTS ${headers}/riffle_mpi.h)
    find_package(MPI REQUIRED COMPONENTS C)
  endif()
endif()

add_executable(example_own_format own_format.c)
target_link_libraries(example_own_format PRIVATE riffle)

add_executable(example_transform transform.c)
target_link_libraries(example_transform PRIVATE riffle)

add_executable(example_replay replay.c)
target_link_libraries(example_replay PRIVATE riffle)

if(TARGET MPI::MPI_C)
  add_executable(example_trainer trainer.c)
  target_link_libraries(example_trainer PRIVATE riffle MPI::MPI_C m)

  add_executable(example_llmc llmc/main.c)
  target_link_libraries(example_llmc PRIVATE riffle MPI::MPI_C m)

  add_subdirectory(parallel)
endif()
