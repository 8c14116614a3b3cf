add_library(example_job OBJECT job.c)
target_link_libraries(example_job PUBLIC riffle MPI::MPI_C)

add_executable(example_parallel
  adam.c checkpoint.c main.c model.c trainer.c
  recipes/asynchronous.c recipes/data_parallel.c recipes/fully_sharded.c recipes/hybrid.c
  recipes/pipelined.c recipes/tensor_parallel.c)
target_link_libraries(example_parallel PRIVATE example_job m)
