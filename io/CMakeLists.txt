add_library(riffle_io OBJECT
  corpus.c encoding.c file_pool.c gather.c hdf5_dataset.c hdf5_lock.c hdf5_reader.c headerless.c
  listing.c native.c reader.c shared_files.c)
target_link_libraries(riffle_io PUBLIC riffle_base HDF5::HDF5 MPI::MPI_C PkgConfig::xxhash)
