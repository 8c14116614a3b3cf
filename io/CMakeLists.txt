pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
# Only some distributions give liblzf a pkg-config file.
find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)

add_library(riffle_io OBJECT
  amplification.c bounds.c checksums.c chunk_cache.c corpus.c corpus_notices.c delivery.c encoding.c
  file_pool.c flat.c gather.c identity.c index_cache.c label_check.c listing.c mask_flags.c names.c
  one_kind.c pairing.c probe.c read_queue.c reader.c shared_files.c siblings.c source_check.c
  tokenizers.c zero_runs.c
  csv_bounds.c datatrove.c foreign.c headerless.c llmc.c megatron.c native.c numpy.c width_check.c
  hdf5_array.c hdf5_attributes.c hdf5_choice.c hdf5_companions.c hdf5_dataset.c hdf5_filters.c
  hdf5_handle.c hdf5_lock.c hdf5_lookalikes.c hdf5_ragged.c hdf5_reader.c hdf5_storage.c hdf5_tree.c)
target_link_libraries(riffle_io PUBLIC
  riffle_base HDF5::HDF5 MPI::MPI_C PkgConfig::xxhash PkgConfig::zlib ${LZF_LIBRARY})
target_include_directories(riffle_io SYSTEM PRIVATE ${LZF_INCLUDE_DIR})
