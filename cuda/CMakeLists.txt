# Part of Riffle's build, or with base/ a project of its own that needs only nvcc: see ./check.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.22)
  project(riffle_cuda LANGUAGES C)
  set(RIFFLE_CUDA ON)
  set(RIFFLE_TESTS ON)
  include(../base/compiler.cmake)
  include(toolkit.cmake)
  if(NOT RIFFLE_HAS_NCCL)
    message(FATAL_ERROR "The checks need NCCL. Set NCCL_HOME to the folder of include/nccl.h; "
                        "with torch installed, that is site-packages/nvidia/nccl.")
  endif()
  add_subdirectory(../base base)
endif()

# The host side. A program links it with riffle_cuda_runtime; tests may link the double instead.
# CUDA's headers are private to it, so that no code outside cuda/ can name a CUDA type.
add_library(riffle_cuda OBJECT context.c device.c ring.c)
target_include_directories(riffle_cuda SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(riffle_cuda PUBLIC riffle_base ${CMAKE_DL_LIBS})
if(RIFFLE_HAS_NCCL)
  target_sources(riffle_cuda PRIVATE fanout.c)
  # First, since the toolkit may have an nccl.h of its own.
  target_include_directories(riffle_cuda SYSTEM BEFORE PRIVATE ${NCCL_INCLUDE_DIR})
else()
  target_sources(riffle_cuda PRIVATE fanout_absent.c)
endif()

# CUDA's static runtime loads the driver only when it is used, so programs start without one.
add_library(riffle_cuda_runtime OBJECT expand.cu)
target_include_directories(riffle_cuda_runtime PRIVATE ..)
target_link_libraries(riffle_cuda_runtime PUBLIC CUDA::cudart_static)

if(RIFFLE_TESTS)
  add_subdirectory(tests)
endif()
