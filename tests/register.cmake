# Turns the tests in C source files into CTest entries. It reads their names and labels from the
# source, because asking the programs would not work in a cross build or before they are built.

set(known_labels
  slow         # not in the quick tier; every test on more than 4 ranks gets it
  threads      # also runs under ThreadSanitizer
  unsanitized  # runs under no sanitizer: it counts bytes, or is long and repeats others' paths
  leaks        # leaks on purpose, so leaks are not reported
  alone        # on several ranks that poll, so beside another test it takes five times as long
  cuda nccl    # exists only in a build with that; on a suite, this goes for the whole file
  romio_hints) # needs a ROMIO that heeds hints, which Open MPI 5's does not

# Open MPI has two MPI-IO layers, and names ROMIO by its version. MPICH has ROMIO alone, and must
# reach its ranks by a port, since Criterion does not pass its socket on.
execute_process(COMMAND ${MPIEXEC_EXECUTABLE} --version OUTPUT_VARIABLE mpiexec_version)
if(mpiexec_version MATCHES HYDRA)
  set(mpiexec_flags -pmi-port)
  set(has_two_ios OFF)
else()
  set(mpiexec_flags --oversubscribe)
  set(has_two_ios ON)
endif()

# Sets `is_built` to whether this build has all that the labels ask for.
function(check_labels where)
  foreach(label ${ARGN})
    if(NOT label IN_LIST known_labels)
      message(FATAL_ERROR "${where}: `${label}` is no label; use one of: ${known_labels}")
    endif()
  endforeach()
  if((cuda IN_LIST ARGN AND NOT RIFFLE_HAS_CUDA) OR (nccl IN_LIST ARGN AND NOT RIFFLE_HAS_NCCL))
    set(is_built OFF PARENT_SCOPE)
  else()
    set(is_built ON PARENT_SCOPE)
  endif()
endfunction()

# Criterion exits with 0 after a leak report, a crash in a fixture, or a filter that matches
# nothing. So a test is also judged by what it prints.
function(add_labelled_test name)
  cmake_parse_arguments(arg "" "" "LABELS;ENVIRONMENT;COMMAND" ${ARGN})
  if(leaks IN_LIST arg_LABELS)
    list(APPEND arg_ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
  endif()
  list(APPEND arg_ENVIRONMENT TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp)
  add_test(NAME ${name} COMMAND ${arg_COMMAND})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}"
    TIMEOUT 600 FAIL_REGULAR_EXPRESSION "Tested: 0 ;Sanitizer;runtime error;Warning!")
endfunction()

# Adds the entries for one string of a RANKS_TEST; tests/mpi/ranks.h describes those. Criterion
# runs each test in a new process, and MPI starts once in each, so each entry has its own mpiexec.
function(add_mpi_runs program test run)
  set(ranks "")
  set(io ompio)
  set(level multiple)
  set(settings "")
  set(labels "")
  string(REPLACE " " ";" words "${run}")
  foreach(word ${words})
    if(word MATCHES "^(ranks|io|level)=(.*)")
      string(REPLACE , ";" ${CMAKE_MATCH_1} "${CMAKE_MATCH_2}")
    elseif(word MATCHES =)
      string(STRIP "${settings} ${word}" settings)
    else()
      list(APPEND labels ${word})
    endif()
  endforeach()
  if(NOT ranks)
    message(FATAL_ERROR "${test}: say on how many ranks it runs, as tests/mpi/ranks.h shows")
  endif()
  check_labels(${test} ${labels})
  if(NOT is_built OR (NOT has_two_ios AND io STREQUAL romio))
    return()
  elseif(NOT has_two_ios)
    set(io romio)
  endif()
  foreach(count ${ranks})
    set(tier "")
    if(count GREATER 4)
      set(tier slow)
    endif()
    foreach(layer ${io})
      string(REPLACE romio ^ompio component ${layer})
      foreach(threads ${level})
        string(REPLACE " " , name "${test}:${count}:${layer}:${threads}:${settings}")
        # Open MPI itself leaks, from libraries that are unloaded before the check.
        add_labelled_test(${name} LABELS mpi leaks ${tier} ${labels}
          ENVIRONMENT "TEST_SETTINGS=${settings}" TEST_THREAD_LEVEL=${threads}
            OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_io=${component} NCCL_LAUNCH_ORDER_IMPLICIT=1
          COMMAND ${MPIEXEC_EXECUTABLE} -n ${count} ${mpiexec_flags} --bind-to none
            ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:${program}> -j1 --filter ${test})
        if(alone IN_LIST labels)
          set_tests_properties(${name} PROPERTIES PROCESSORS ${count})
        endif()
      endforeach()
    endforeach()
  endforeach()
endfunction()

# Sets `out` to the words of the LABELS("...") in `text`.
function(read_labels out text)
  string(REGEX MATCH "LABELS\\(\"([^\"]*)\"" ignored "${text}")
  string(REPLACE " " ";" words "${CMAKE_MATCH_1}")
  set(${out} "${words}" PARENT_SCOPE)
endfunction()

# Compiles the file into the program, and adds an entry for each test, so that a skipped one shows.
function(add_test_file program file)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} source)
  string(REGEX MATCH "\nTestSuite\\([^;]*" suite "${source}")
  read_labels(suite_labels "${suite}")
  check_labels(${file} ${suite_labels})
  string(REGEX MATCHALL "\n(Test|RANKS_TEST)\\([^{]*" heads "${source}")
  if(NOT is_built OR (RIFFLE_SANITIZE STREQUAL thread AND NOT "${suite}${heads}" MATCHES threads))
    return()
  endif()
  target_sources(${program} PRIVATE ${file})
  foreach(head ${heads})
    string(REGEX MATCH "\\(([A-Za-z0-9_]+),[ \n]*([A-Za-z0-9_]+)" ignored "${head}")
    set(test ${CMAKE_MATCH_1}/${CMAKE_MATCH_2})
    if(head MATCHES "^\nRANKS_TEST")
      string(REGEX MATCHALL "\"[^\"]*\"" runs "${head}")
      if(NOT runs)
        add_mpi_runs(${program} ${test} "") # which says what is missing
      endif()
      foreach(run ${runs})
        string(REPLACE \" "" run "${run}")
        add_mpi_runs(${program} ${test} "${run}")
      endforeach()
      continue()
    endif()
    read_labels(labels "${head}")
    check_labels(${test} ${labels})
    if(is_built)
      add_labelled_test(${test} LABELS ${suite_labels} ${labels}
        COMMAND ${program} -j1 --filter ${test})
      set_tests_properties(${test} PROPERTIES SKIP_REGULAR_EXPRESSION "Tested: 0 ")
    endif()
  endforeach()
endfunction()
