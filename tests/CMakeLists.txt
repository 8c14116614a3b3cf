pkg_check_modules(criterion REQUIRED IMPORTED_TARGET criterion)
enable_language(CXX)

# Criterion's macros and short initializers would drown the library's own warnings.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)

add_library(test_support STATIC support/checker.c support/reference.c support/workspace.c)
target_link_libraries(test_support PUBLIC riffle_internals m)
add_library(in_process OBJECT support/in_process/main.c)
target_include_directories(in_process PUBLIC .. support/in_process)
if(RIFFLE_SANITIZE STREQUAL thread)
  target_link_libraries(test_support PUBLIC in_process)
else()
  target_link_libraries(test_support PUBLIC PkgConfig::criterion)
endif()

# Criterion exits with 0 after a leak report, a crash in a fixture, or a filter that matches nothing.
function(judge_by_output name)
  set_tests_properties(${name} PROPERTIES TIMEOUT 300
    FAIL_REGULAR_EXPRESSION "Tested: 0 ;Sanitizer;runtime error;Warning!")
endfunction()

# A CTest entry for each test, so that a skipped one shows.
function(add_suites program)
  add_executable(${program} ${ARGN})
  target_link_libraries(${program} PRIVATE test_support riffle_cuda_runtime)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} source)
    string(REGEX MATCHALL "\nTest\\([a-z_]+,[ \n]+[a-z_0-9]+" heads "${source}")
    foreach(head ${heads})
      string(REGEX REPLACE "\nTest\\(([a-z_]+),[ \n]+" "\\1/" test "${head}")
      add_test(NAME ${test} COMMAND ${program} -j1 --filter ${test})
      judge_by_output(${test})
      set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION "Tested: 0 ")
    endforeach()
  endforeach()
endfunction()

add_suites(api_tests api/test_batches.c api/test_checkpoints.c api/test_resume.c)
if(NOT RIFFLE_SANITIZE STREQUAL thread)
  add_suites(unit_tests unit/test_feistel.c unit/test_kernels.c unit/test_stream.c unit/test_values.c)
endif()
if(NOT RIFFLE_SANITIZE)
  add_suites(allocation_tests api/test_allocations.c)
endif()

add_executable(mpi_tests mpi/ranks.c mpi/test_calls.c mpi/test_engines.c)
target_link_libraries(mpi_tests PRIVATE test_support riffle_cuda_runtime)

# Criterion runs each test in a new process, and MPI starts once in each, so each gets an mpiexec.
function(add_mpi_test test)
  cmake_parse_arguments(arg "" "PROGRAM" "RANKS;IO;LEVEL" ${ARGN})
  foreach(default "PROGRAM;mpi_tests" "IO;ompio" "LEVEL;multiple")
    list(POP_FRONT default key)
    if(NOT arg_${key})
      set(arg_${key} ${default})
    endif()
  endforeach()
  foreach(ranks ${arg_RANKS})
    foreach(io ${arg_IO})
      foreach(level ${arg_LEVEL})
        set(name ${test}:${ranks}:${io}:${level})
        add_test(NAME ${name} COMMAND ${MPIEXEC_EXECUTABLE} -n ${ranks} --oversubscribe
          --bind-to none --mca io ${io} $<TARGET_FILE:${arg_PROGRAM}> -j1 --filter ${test})
        judge_by_output(${name})
        # Open MPI itself leaks, from libraries that are unloaded before the check.
        set_tests_properties(${name} PROPERTIES LABELS mpi ENVIRONMENT
          "TEST_THREAD_LEVEL=${level};ASAN_OPTIONS=detect_leaks=0;OMPI_MCA_mpi_yield_when_idle=1")
      endforeach()
    endforeach()
  endforeach()
endfunction()

set(both_ios IO ompio romio321)
set(both_levels LEVEL multiple single)
add_mpi_test(engines/match_the_reference RANKS 1 2 3 4 7 ${both_ios} ${both_levels})
add_mpi_test(engines/each_rank_reads_its_share_through_mpi_io RANKS 3 4 ${both_ios})
add_mpi_test(engines/aggregate_uses_collective_reads RANKS 3 ${both_ios})
add_mpi_test(engines/all_ranks_make_as_many_calls_when_some_have_no_sample RANKS 4)
add_mpi_test(calls/any_series_at_any_pace_on_two_loaders RANKS 3 ${both_levels})
add_mpi_test(calls/a_run_resumed_on_4_3_1_and_5_ranks_is_the_uninterrupted_one RANKS 5)
add_mpi_test(calls/one_odd_rank_fails_the_open_everywhere_by_name RANKS 3)
add_mpi_test(calls/ranks_out_of_step_get_an_error_and_no_wrong_batch RANKS 3 ${both_levels})
add_mpi_test(calls/a_file_cut_short_is_named_on_every_rank RANKS 3 ${both_ios})
add_mpi_test(calls/a_long_pause_of_the_trainer_is_no_timeout RANKS 3)

foreach(program header_without_mpi header_with_mpi)
  add_executable(${program} api/header.cpp)
  target_link_libraries(${program} PRIVATE riffle)
  target_compile_options(${program} PRIVATE -std=c++11 -Wall -Wextra -Wpedantic -Werror)
  add_test(NAME ${program} COMMAND ${program})
endforeach()
target_compile_definitions(header_with_mpi PRIVATE WITH_MPI OMPI_SKIP_MPICXX)
target_link_libraries(header_with_mpi PRIVATE MPI::MPI_C)

add_library(faults MODULE support/faults.c)
target_compile_definitions(faults PRIVATE _GNU_SOURCE)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})

# What runs under ThreadSanitizer.
get_directory_property(all_tests TESTS)
list(FILTER all_tests INCLUDE REGEX "^(batches|checkpoints|resume)/|^calls/.*:multiple|:3:ompio:multiple")
set_property(TEST ${all_tests} APPEND PROPERTY LABELS threads)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT
  TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp)
