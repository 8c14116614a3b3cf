cmake_minimum_required(VERSION 3.22)

file(STRINGS runtime/include/riffle.h version_line REGEX "define RIFFLE_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(riffle VERSION ${version} LANGUAGES C)

option(RIFFLE_TESTS "Build the tests, which need Criterion" OFF)
option(RIFFLE_MPI "Build with MPI and parallel HDF5; if OFF, with serial HDF5" ON)
if(RIFFLE_TESTS AND NOT RIFFLE_MPI)
  message(FATAL_ERROR "The C tests need MPI. Turn RIFFLE_TESTS off, or RIFFLE_MPI on.")
endif()
include(base/compiler.cmake)
include(cuda/toolkit.cmake)

# What is installed keeps finding the MPI and HDF5 that it was built with, with no module loaded.
option(CMAKE_INSTALL_RPATH_USE_LINK_PATH "Record where the dependencies are" ON)

set(HDF5_PREFER_PARALLEL ${RIFFLE_MPI})
if(RIFFLE_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI COMPONENTS C)
  if(NOT MPI_FOUND)
    message(FATAL_ERROR "MPI is missing. Install libopenmpi-dev or load an MPI module. For "
                        "torchrun alone, Riffle needs none: set RIFFLE_MPI=OFF.")
  endif()
endif()
find_package(HDF5 1.10.7 REQUIRED COMPONENTS C)
# HDF5_IS_PARALLEL is wrong for HDF5 2, so its header is asked.
find_file(hdf5_options NAMES H5pubconf-64.h H5pubconf.h PATHS ${HDF5_INCLUDE_DIRS}
  NO_DEFAULT_PATH NO_CACHE REQUIRED)
file(STRINGS ${hdf5_options} hdf5_has_mpi REGEX "^#define H5_HAVE_PARALLEL ")
if(RIFFLE_MPI AND NOT hdf5_has_mpi)
  message(FATAL_ERROR "This HDF5 (${HDF5_INCLUDE_DIRS}) was built without MPI. Install "
                      "libhdf5-openmpi-dev or load a parallel HDF5 module, or set HDF5_ROOT.")
elseif(hdf5_has_mpi AND NOT RIFFLE_MPI)
  message(FATAL_ERROR "This HDF5 (${HDF5_INCLUDE_DIRS}) needs MPI, but RIFFLE_MPI is off. Install "
                      "libhdf5-dev or load a serial HDF5 module, or set HDF5_ROOT.")
endif()
# Newer releases give some names, such as H5Dread_chunk, to calls with other arguments.
target_compile_definitions(HDF5::HDF5 INTERFACE H5_USE_110_API)
find_package(PkgConfig REQUIRED)
pkg_check_modules(yaml REQUIRED IMPORTED_TARGET yaml-0.1)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson>=2.13)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash>=0.8.0)

add_subdirectory(base)
add_subdirectory(shuffle)
add_subdirectory(io)
add_subdirectory(ckpt)
if(RIFFLE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
add_subdirectory(runtime)
if(SKBUILD) # pip is building a wheel
  add_subdirectory(runtime/python)
else()
  add_subdirectory(runtime/install)
  if(RIFFLE_MPI)
    add_subdirectory(docs/examples)
  endif()
  add_subdirectory(slurm)
endif()
if(RIFFLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(tests/python)
endif()
