pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)
# Only some distributions give liblzf a pkg-config file.
find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf REQUIRED)
find_library(LZF_LIBRARY lzf REQUIRED)

add_library(riffle_io OBJECT
  checks/amplification.c read/bounds.c checks/checksums.c read/chunk_cache.c corpus.c checks/corpus_notices.c read/decode.c encoding.c
  read/file_pool.c read/flat.c read/gather.c file_stamp.c read/index_cache.c checks/label_check.c listing.c mask_flags.c names.c
  checks/one_kind.c pairing.c probe.c read/read_queue.c format.c hdf5/mpi_io.c siblings.c checks/source_check.c
  checks/tokenizers.c checks/zero_runs.c
  formats/csv_bounds.c formats/datatrove.c formats/foreign.c formats/headerless.c formats/llmc.c formats/megatron.c formats/native.c formats/numpy.c checks/width_check.c
  hdf5/array.c hdf5/attributes.c hdf5/find_dataset.c hdf5/side_datasets.c hdf5/dataset.c hdf5/filters.c
  hdf5/handle.c hdf5/lock.c hdf5/lookalikes.c hdf5/ragged.c hdf5/reader.c hdf5/probe.c hdf5/btree.c)
target_link_libraries(riffle_io PUBLIC
  riffle_base HDF5::HDF5 MPI::MPI_C PkgConfig::xxhash PkgConfig::zlib ${LZF_LIBRARY})
target_include_directories(riffle_io SYSTEM PRIVATE ${LZF_INCLUDE_DIR})
