pkg_check_modules(zlib REQUIRED IMPORTED_TARGET GLOBAL zlib)

add_library(riffle_io OBJECT
  corpus.c encoding.c exclusion_file.c exclusions.c file_stamp.c format.c format_table.c
  layout_store.c listing.c mask_flags.c metadata.c names.c
  packed_listing.c pairing.c probe.c siblings.c unfinished.c
  cache/block_table.c cache/cache.c cache/checksums.c cache/folder.c cache/free_memory.c
  cache/store.c
  checks/amplification.c checks/corpus_notices.c checks/label_check.c checks/one_kind.c
  checks/source_check.c checks/eos.c checks/tokenizers.c checks/unfinished_files.c
  checks/open_files.c checks/unfinished_names.c checks/width_check.c
  formats/csv_bounds.c formats/datatrove.c formats/foreign.c formats/headerless.c formats/llmc.c
  formats/megatron.c formats/native.c formats/numpy.c
  hdf5/array.c hdf5/attributes.c hdf5/btree.c hdf5/dataset.c hdf5/filters.c hdf5/find_dataset.c
  hdf5/format.c hdf5/handle.c hdf5/lock.c hdf5/lookalikes.c hdf5/probe.c
  hdf5/ragged.c hdf5/side_datasets.c hdf5/side_names.c hdf5/storage.c
  read/bounds.c read/chunk_cache.c read/corpus_reader.c read/decode.c read/descriptors.c
  read/file_pool.c read/gather.c read/index_cache.c read/read_queue.c read/verify.c)
target_link_libraries(riffle_io PUBLIC
  riffle_base HDF5::HDF5 PkgConfig::jansson PkgConfig::xxhash PkgConfig::zlib)

if(RIFFLE_MPI)
  target_sources(riffle_io PRIVATE hdf5/mpi_io.c)
  target_link_libraries(riffle_io PUBLIC MPI::MPI_C)
else()
  target_sources(riffle_io PRIVATE hdf5/mpi_io_absent.c)
  target_include_directories(riffle_io BEFORE PUBLIC no_mpi)
endif()

set(RIFFLE_LZF AUTO CACHE STRING "Decode h5py's lzf filter: AUTO (where liblzf exists), ON or OFF")
if(RIFFLE_LZF)
  # Only some distributions give liblzf a pkg-config file.
  find_path(LZF_INCLUDE_DIR lzf.h PATH_SUFFIXES liblzf)
  find_library(LZF_LIBRARY lzf)
  if(LZF_INCLUDE_DIR AND LZF_LIBRARY)
    set_source_files_properties(hdf5/filters.c PROPERTIES COMPILE_DEFINITIONS HAS_LZF)
    target_include_directories(riffle_io SYSTEM PRIVATE ${LZF_INCLUDE_DIR})
    target_link_libraries(riffle_io PUBLIC ${LZF_LIBRARY})
  elseif(RIFFLE_LZF STREQUAL AUTO)
    message(STATUS "liblzf is missing, so Riffle will not read HDF5 files with lzf compression")
  else()
    message(FATAL_ERROR "RIFFLE_LZF is ${RIFFLE_LZF}, but liblzf is missing. Install liblzf-dev, "
                        "or add its prefix to CMAKE_PREFIX_PATH.")
  endif()
endif()
