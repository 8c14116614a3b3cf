enable_language(CXX)

# Criterion's macros and short initializers would drown the library's own warnings.
add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)

add_library(test_support STATIC
  support/checker.c support/checker_trace.c support/checkpoint_folder.c support/label_audit.c
  support/random_calls.c support/random_job.c support/reference.c support/reference_cells.c
  support/reference_concat.c support/reference_cursor.c support/reference_files.c
  support/reference_groups.c support/reference_order.c support/workspace.c)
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

add_library(fake_clock OBJECT support/fake_clock.c)
target_link_libraries(fake_clock PRIVATE riffle_base)
# Under a sanitizer, the linker wants to see the wrappers from the shared libraries too.
set_target_properties(fake_clock PROPERTIES C_VISIBILITY_PRESET default)
target_link_options(fake_clock INTERFACE LINKER:--wrap=clock_gettime,--wrap=pthread_cond_timedwait)

include(register.cmake)
add_custom_target(c_tests) # all that CTest runs under ThreadSanitizer

function(add_test_program program)
  add_executable(${program})
  target_link_libraries(${program} PRIVATE fake_clock test_support ${test_gpu})
  target_compile_definitions(${program} PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
  add_dependencies(c_tests ${program})
  foreach(file ${ARGN})
    add_test_file(${program} ${file})
  endforeach()
endfunction()

# Files are found and not listed, so that a new one cannot be forgotten.
foreach(folder unit api mpi)
  file(GLOB files RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS ${folder}/test_*.c)
  list(REMOVE_ITEM files api/test_allocations.c)
  add_test_program(${folder}_tests ${files})
endforeach()
target_sources(mpi_tests PRIVATE mpi/ranks.c)
# Every build compiles it, so that the linters see it.
add_library(ignore_progress OBJECT mpi/ignore_progress.c)
target_link_libraries(ignore_progress PRIVATE riffle_base ${CMAKE_DL_LIBS})
if(RIFFLE_SANITIZE STREQUAL thread)
  target_link_libraries(mpi_tests PRIVATE ignore_progress)
endif()
# It replaces malloc, so it is a program of its own, and cannot run beside a sanitizer.
if(NOT RIFFLE_SANITIZE)
  add_test_program(allocation_tests api/test_allocations.c)
endif()

if(RIFFLE_HAS_CUDA)
  # The kernel's comparison is long and has no race to find, unlike the reuse of slots.
  if(RIFFLE_SANITIZE STREQUAL "thread")
    set(gpu_test_filter slots_are_reused)
  endif()
  add_labelled_test(gpu/on_the_double LABELS threads ENVIRONMENT DOUBLE_CONTEXTS=3
    COMMAND test_gpu_on_double ${gpu_test_filter})
  add_dependencies(c_tests test_gpu_on_double)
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
  add_executable(real_nccl support/real_nccl.c)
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

add_executable(skipping_trainer support/skipping_trainer.c)
target_compile_definitions(skipping_trainer PRIVATE _GNU_SOURCE)
target_link_libraries(skipping_trainer PRIVATE riffle MPI::MPI_C)

add_library(faults MODULE support/faults.c support/fake_clock.c)
target_include_directories(faults PRIVATE ..)
target_compile_definitions(faults PRIVATE _GNU_SOURCE)
target_compile_options(faults PRIVATE -fno-sanitize=all)
target_link_options(faults PRIVATE -fno-sanitize=all)
target_link_libraries(faults PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

add_subdirectory(drills)
add_subdirectory(fuzz EXCLUDE_FROM_ALL) # it links only with Clang and RIFFLE_SANITIZE=fuzzer-no-link
