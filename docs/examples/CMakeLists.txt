add_executable(example_trainer trainer.c)
target_link_libraries(example_trainer PRIVATE riffle MPI::MPI_C m)

add_executable(example_own_format own_format.c)
target_link_libraries(example_own_format PRIVATE riffle)

add_executable(example_transform transform.c)
target_link_libraries(example_transform PRIVATE riffle)

add_executable(example_replay replay.c)
target_link_libraries(example_replay PRIVATE riffle)

add_executable(example_llmc llmc/main.c)
target_link_libraries(example_llmc PRIVATE riffle MPI::MPI_C m)

add_subdirectory(parallel)
