add_executable(example_trainer trainer.c)
target_link_libraries(example_trainer PRIVATE riffle MPI::MPI_C m)

add_subdirectory(parallel)
