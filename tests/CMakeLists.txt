enable_language(CXX)

# Criterion's macros and short initializers would drown the library's own warnings.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)

add_library(test_support STATIC
  support/random_calls.c support/checker.c support/checker_trace.c support/random_job.c
  support/reference.c support/reference_epoch.c support/workspace.c)
target_link_libraries(test_support PUBLIC riffle_internals m)
add_library(in_process OBJECT support/in_process/main.c)
target_include_directories(in_process PUBLIC .. support/in_process)
if(RIFFLE_SANITIZE STREQUAL thread OR CMAKE_CROSSCOMPILING)
  target_link_libraries(test_support PUBLIC in_process)
else()
  pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
  target_link_libraries(test_support PUBLIC PkgConfig::criterion)
endif()

target_compile_definitions(test_support PUBLIC RIFFLE_HAS_NCCL=$<BOOL:${RIFFLE_HAS_NCCL}>)
if(RIFFLE_SANITIZE)
  target_compile_definitions(test_support PRIVATE TRIALS_DIVISOR=4)
else()
  target_compile_definitions(test_support PRIVATE TRIALS_DIVISOR=1)
endif()
if(RIFFLE_HAS_CUDA)
  set(test_gpu gpu_double)
endif()

# Criterion exits with 0 after a leak report, a crash in a fixture, or a filter that matches nothing.
function(judge_by_output name)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300
    FAIL_REGULAR_EXPRESSION "Tested: 0 ;Sanitizer;runtime error;Warning!")
endfunction()

# A CTest entry for each test, so that a skipped one shows.
function(add_suites program)
  add_executable(${program} ${ARGN})
  target_link_libraries(${program} PRIVATE test_support ${test_gpu})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} source)
    string(REGEX MATCHALL "\nTest\\([a-z_]+,[ \n]+[a-z_0-9]+" heads "${source}")
    foreach(head ${heads})
      string(REGEX REPLACE "\nTest\\(([a-z_]+),[ \n]+" "\\1/" test "${head}")
      add_test(NAME ${test} COMMAND ${program} -j1 --filter ${test})
      judge_by_output(${test})
      if(test MATCHES /leaks_)
        set_tests_properties(${test} PROPERTIES ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
      endif()
      set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION "Tested: 0 ")
    endforeach()
  endforeach()
endfunction()

add_suites(api_tests api/test_batches.c api/test_bounds.c api/test_changes.c api/test_checkpoints.c
  api/test_collectives.c api/test_documents.c api/test_fixtures.c api/test_resume.c)
target_compile_definitions(api_tests PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
if(NOT RIFFLE_SANITIZE STREQUAL thread)
  add_suites(unit_tests unit/test_thread_pool.c unit/test_feistel.c unit/test_kernels.c unit/test_limits.c
    unit/test_stream.c unit/test_values.c)
endif()
if(NOT RIFFLE_SANITIZE)
  add_suites(allocation_tests api/test_allocations.c)
endif()

add_executable(mpi_tests mpi/ranks.c mpi/test_calls.c mpi/test_changes.c mpi/test_engines.c mpi/test_layouts.c)
target_link_libraries(mpi_tests PRIVATE test_support ${test_gpu})

# Open MPI has two MPI-IO layers, and names ROMIO by its version. MPICH has ROMIO alone, and must
# reach its ranks by a port, since Criterion does not pass its socket on.
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpiexec_version)
if(mpiexec_version MATCHES HYDRA)
  set(mpiexec_flags -pmi-port)
  set(both_ios)
else()
  set(mpiexec_flags --oversubscribe)
  set(both_ios IO ompio ^ompio)
endif()

# Criterion runs each test in a new process, and MPI starts once in each, so each gets an mpiexec.
function(add_mpi_test test)
  cmake_parse_arguments(arg "" "SETTINGS" "RANKS;IO;LEVEL" ${ARGN})
  foreach(default "IO;ompio" "LEVEL;multiple")
    list(POP_FRONT default key)
    if(NOT arg_${key})
      set(arg_${key} ${default})
    endif()
  endforeach()
  foreach(ranks ${arg_RANKS})
    foreach(io ${arg_IO})
      foreach(level ${arg_LEVEL})
        string(REPLACE " " , name "${test}:${ranks}:${io}:${level}:${arg_SETTINGS}")
        add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} ${mpiexec_flags}
          --bind-to none ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:mpi_tests>
          -j1 --filter ${test})
        judge_by_output(${name})
        # Two long tests whose ranks poll take five times as long side by side.
        if(test MATCHES ^engines/match AND ranks GREATER 2)
          set_tests_properties(${name} PROPERTIES PROCESSORS ${ranks})
        endif()
        # Open MPI itself leaks, from libraries that are unloaded before the check.
        set_tests_properties(${name} PROPERTIES LABELS mpi ENVIRONMENT
          "TEST_SETTINGS=${arg_SETTINGS};TEST_THREAD_LEVEL=${level};ASAN_OPTIONS=detect_leaks=0;OMPI_MCA_mpi_yield_when_idle=1;OMPI_MCA_io=${io};NCCL_LAUNCH_ORDER_IMPLICIT=1")
      endforeach()
    endforeach()
  endforeach()
endfunction()

set(both_levels LEVEL multiple single)
add_mpi_test(engines/match_the_reference RANKS 1 2 3 4 7 ${both_ios} LEVEL single)
add_mpi_test(engines/match_the_reference RANKS 1 2 4)
add_mpi_test(engines/match_the_reference RANKS 3 ${both_ios})
add_mpi_test(engines/each_rank_reads_its_share_through_mpi_io RANKS 3 ${both_ios})
add_mpi_test(engines/aggregate_uses_collective_reads RANKS 3 ${both_ios})
add_mpi_test(engines/all_ranks_make_as_many_calls_when_some_have_no_sample RANKS 4)
add_mpi_test(calls/any_series_at_any_pace_on_two_loaders RANKS 3 ${both_levels})
add_mpi_test(calls/a_run_resumed_on_4_3_1_and_5_ranks_is_the_uninterrupted_one RANKS 5)
add_mpi_test(calls/one_odd_rank_fails_the_open_everywhere_by_name RANKS 3)
add_mpi_test(calls/ranks_out_of_step_get_an_error_and_no_wrong_batch RANKS 3 ${both_levels})
add_mpi_test(calls/a_file_cut_short_is_named_on_every_rank RANKS 3 ${both_ios})
add_mpi_test(calls/a_long_pause_of_the_trainer_is_no_timeout RANKS 3)
add_mpi_test(changes/any_series_under_any_layouts_matches_the_reference RANKS 4 ${both_levels})
add_mpi_test(changes/any_series_under_any_layouts_matches_the_reference RANKS 6)
add_mpi_test(changes/sync_applies_an_edit_everywhere_and_agrees_on_stopping RANKS 3)
add_mpi_test(changes/ranks_that_disagree_are_refused_and_nothing_changes RANKS 3)
add_mpi_test(changes/an_exchange_group_shares_the_reading_of_lengths RANKS 4)
add_mpi_test(changes/evaluation_gives_every_label_once_beside_training RANKS 6)
add_mpi_test(layouts/match_the_reference RANKS 6 LEVEL single)
add_mpi_test(layouts/match_the_reference RANKS 8)
add_mpi_test(layouts/a_checkpoint_under_one_resumes_under_any_other RANKS 6)
add_mpi_test(layouts/a_middle_stage_that_takes_no_batches_saves_no_stale_position RANKS 3)
add_mpi_test(layouts/a_middle_stage_that_takes_no_batches_takes_part_in_every_change RANKS 3)
add_mpi_test(layouts/stages_may_drift_apart_by_any_number_of_calls RANKS 8 ${both_levels})
add_mpi_test(layouts/a_groups_samples_are_read_once RANKS 8)
add_mpi_test(layouts/take_the_trainers_own_coordinates RANKS 8)
add_mpi_test(layouts/a_read_fault_reaches_the_ranks_that_do_not_read RANKS 4 ${both_levels})

if(RIFFLE_HAS_CUDA)
  add_suites(gpu_tests api/test_gpu_batches.c)
  if(NOT RIFFLE_SANITIZE STREQUAL thread)
    add_suites(double_tests unit/test_double.c)
  endif()
  add_mpi_test(layouts/match_the_reference_on_gpus RANKS 4)
  add_mpi_test(layouts/match_the_reference_on_gpus RANKS 6 LEVEL single)
  add_mpi_test(changes/any_series_under_any_layouts_matches_the_reference RANKS 4
    SETTINGS "device=cuda")
  # The kernel's comparison is long and has no race to find, unlike the reuse of slots.
  if(RIFFLE_SANITIZE STREQUAL "thread")
    set(gpu_test_filter slots_are_reused)
  endif()
  add_test(NAME gpu/on_the_double COMMAND test_gpu_on_double ${gpu_test_filter})
  set_tests_properties(gpu/on_the_double PROPERTIES ENVIRONMENT DOUBLE_CONTEXTS=3)
  add_test(NAME the_gpu_benchmark_runs_on_the_double COMMAND bench_gpu_on_double 40)
  add_executable(riffle_on_double)
  target_link_libraries(riffle_on_double PRIVATE riffle_cli riffle_internals gpu_double)
  if(NOT RIFFLE_SANITIZE)
    add_test(NAME on_a_real_gpu COMMAND test_gpu)
  endif()
else()
  add_test(NAME on_a_real_gpu COMMAND sh -c "echo built without CUDA; exit 77")
endif()
if(TEST on_a_real_gpu)
  set_tests_properties(on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)
endif()
if(RIFFLE_HAS_NCCL)
  add_mpi_test(layouts/fan_out_over_the_trainers_nccl_communicator RANKS 4)
  add_mpi_test(layouts/a_read_fault_reaches_the_ranks_that_do_not_read RANKS 4
    SETTINGS "device=cuda fanout=nccl")
  add_mpi_test(changes/any_series_under_any_layouts_matches_the_reference RANKS 4
    SETTINGS "device=cuda fanout=nccl engine=collective")
  # Loading needs no GPU, so this finds each function in the real library.
  add_executable(real_nccl api/real_nccl.c)
  target_link_libraries(real_nccl PRIVATE
    riffle_internals riffle_cuda_runtime -Wl,--no-as-needed ${NCCL_LIBRARY})
  add_test(NAME the_real_nccl_loads COMMAND real_nccl)
  set_tests_properties(the_real_nccl_loads PROPERTIES ENVIRONMENT NCCL_LAUNCH_ORDER_IMPLICIT=1)
endif()

foreach(program header_without_mpi header_with_mpi)
  add_executable(${program} api/header.cpp)
  target_link_libraries(${program} PRIVATE riffle)
  target_compile_options(${program} PRIVATE -std=c++11 -Wall -Wextra -Wpedantic -Werror)
  add_test(NAME ${program} COMMAND ${program})
endforeach()
target_compile_definitions(header_with_mpi PRIVATE WITH_MPI OMPI_SKIP_MPICXX)
target_link_libraries(header_with_mpi PRIVATE MPI::MPI_C)

add_executable(careless_trainer support/careless_trainer.c)
target_link_libraries(careless_trainer PRIVATE riffle MPI::MPI_C)

add_library(faults MODULE support/faults.c)
target_compile_definitions(faults PRIVATE _GNU_SOURCE)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

add_subdirectory(drills)
add_subdirectory(fuzz EXCLUDE_FROM_ALL) # it links only with Clang and RIFFLE_SANITIZE=fuzzer-no-link

# What runs under ThreadSanitizer.
get_directory_property(all_tests TESTS)
list(FILTER all_tests INCLUDE REGEX 
  "^(batches|changes|checkpoints|collectives|resume|gpu)/[^:]*$|^changes/any.*:4:ompio:multiple:$|^calls/.*:multiple|:3:ompio:multiple|^layouts/.*:4:.*:multiple")
# To match its suppressions it reads symbol tables, which would count among a rank's bytes.
list(FILTER all_tests EXCLUDE REGEX "reads_its_share|shares_the_reading")
# Long, and with no use of threads that the others lack.
list(FILTER all_tests EXCLUDE REGEX "chain_of_resizes|a_small_source|aggregate_uses")
set_property(TEST ${all_tests} APPEND PROPERTY LABELS threads)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT
  TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp)
