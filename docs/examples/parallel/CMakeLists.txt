add_library(example_job OBJECT job.c)
target_link_libraries(example_job PUBLIC riffle MPI::MPI_C)

add_executable(example_parallel
  adam.c checkpoint.c main.c model.c trainer.c
  recipes/asynchronous.c recipes/data_parallel.c recipes/fully_sharded.c recipes/hybrid.c
  recipes/pipelined.c recipes/tensor_parallel.c)
target_link_libraries(example_parallel PRIVATE example_job m)

if(RIFFLE_HAS_CUDA AND RIFFLE_HAS_NCCL)
  add_executable(example_cuda cuda/main.cu)
  # To a C++ compiler, mpi.h would also declare MPI's C++ bindings, which are another library.
  target_compile_definitions(example_cuda PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  # Not as a system folder, which nvcc would search only after its toolkit's.
  target_include_directories(example_cuda PRIVATE ${NCCL_INCLUDE_DIR})
  target_link_libraries(example_cuda PRIVATE example_job ${NCCL_LIBRARY} CUDA::cudart_static)
endif()
