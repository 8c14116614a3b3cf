set(layers riffle_base riffle_shuffle riffle_io riffle_ckpt)

add_library(riffle_runtime OBJECT
  at_exit.c catalog.c consensus.c delimiters.c file_order.c identity.c label_search.c launch.c
  loader_change.c source_files.c
  loader_checkpoint.c loader_connect.c loader_info.c loader_open.c loader_restore.c loader_seek.c
  loader_stream.c loader_sync.c progress_file.c public_struct.c seat.c study.c team.c team_mpi.c
  engine/block_cache.c engine/builder.c engine/collective.c engine/domains.c engine/engine.c
  engine/exchange.c engine/meeting.c engine/plan.c engine/read_ahead.c engine/reading.c
  engine/round.c engine/sizes.c engine/walker.c
  expand/expand.c expand/kernels.c
  history/chain.c history/entry.c history/history.c history/history_open.c history/resume.c
  history/state.c
  settings/config.c settings/config_check.c settings/config_input.c settings/config_output.c
  settings/document_apply.c settings/document_parse.c settings/options.c settings/values.c
  settings/weights.c
  trace/locate.c trace/show.c trace/tracer.c)
if(RIFFLE_HAS_CUDA)
  list(APPEND layers riffle_cuda)
  target_sources(riffle_runtime PRIVATE engine/gpu_feed.c)
else()
  add_library(riffle_cuda_runtime INTERFACE)
  target_sources(riffle_runtime PRIVATE gpu_absent.c)
endif()
add_subdirectory(files)
target_include_directories(riffle_runtime PUBLIC include)
target_link_libraries(riffle_runtime PUBLIC ${layers} PkgConfig::yaml)

# Only these files may use the wider instructions; kernels.c picks one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(riffle_runtime PRIVATE expand/kernels_avx2.c expand/kernels_avx512.c)
  set_source_files_properties(expand/kernels_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(expand/kernels_avx512.c PROPERTIES COMPILE_OPTIONS -mavx512bw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(riffle_runtime PRIVATE expand/kernels_neon.c)
endif()

# For the command and the tests, which use more than the public API. Link riffle_cuda_runtime too.
add_library(riffle_internals STATIC)
target_link_libraries(riffle_internals PUBLIC riffle_runtime ${layers})

add_library(riffle SHARED)
target_link_libraries(riffle PRIVATE riffle_runtime ${layers} riffle_cuda_runtime)
target_include_directories(riffle INTERFACE include ../base/include)
target_link_options(riffle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(riffle PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

add_subdirectory(cli)
