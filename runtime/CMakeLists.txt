set(layers riffle_base riffle_shuffle riffle_io riffle_ckpt)

add_library(riffle_runtime OBJECT
  mpi/at_exit.c catalog/catalog.c catalog/open.c mpi/same_everywhere.c catalog/delimiters.c catalog/file_order.c catalog/source_identity.c catalog/label_search.c mpi/launch.c
  loader/change.c catalog/source_files.c
  loader/checkpoint.c loader/connect.c loader/info.c loader/open.c loader/restore.c loader/seek.c
  loader/next.c loader/sync.c loader/progress_file.c abi/public_struct.c mpi/layout.c catalog/fingerprint.c mpi/comm.c mpi/comm_mpi.c
  engine/block_cache.c engine/row_builder.c engine/collective.c engine/domains.c engine/engine.c
  engine/exchange.c mpi/lockstep.c engine/plan.c engine/read_ahead.c engine/round_reader.c
  engine/round.c engine/round_size.c engine/sample_cursor.c
  output/cpu.c output/expand.c output/kernels.c output/output.c
  history/replay.c history/change.c history/history.c history/history_open.c history/resume.c
  history/state.c
  settings/config.c settings/config_check.c settings/config_input.c settings/config_output.c
  settings/document_apply.c settings/document_parse.c settings/options.c settings/values.c
  settings/weights.c
  trace/locate.c trace/show.c trace/tracer.c)
if(RIFFLE_HAS_CUDA)
  list(APPEND layers riffle_cuda)
  target_sources(riffle_runtime PRIVATE output/gpu.c)
else()
  add_library(riffle_cuda_runtime INTERFACE)
  target_sources(riffle_runtime PRIVATE output/gpu_absent.c ../cuda/device_absent.c)
endif()
add_subdirectory(files)
target_include_directories(riffle_runtime PUBLIC include)
target_link_libraries(riffle_runtime PUBLIC ${layers} PkgConfig::yaml)

# Only these files may use the wider instructions; kernels.c picks one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(riffle_runtime PRIVATE output/kernels_avx2.c output/kernels_avx512.c)
  set_source_files_properties(output/kernels_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(output/kernels_avx512.c PROPERTIES COMPILE_OPTIONS -mavx512bw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(riffle_runtime PRIVATE output/kernels_neon.c)
endif()

# For the command and the tests, which use more than the public API. Link riffle_cuda_runtime too.
add_library(riffle_internals STATIC)
target_link_libraries(riffle_internals PUBLIC riffle_runtime ${layers})

add_library(riffle SHARED)
target_link_libraries(riffle PRIVATE riffle_runtime ${layers} riffle_cuda_runtime)
target_include_directories(riffle INTERFACE include ../base/include)
target_link_options(riffle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
set_target_properties(riffle PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)

add_subdirectory(cli)
