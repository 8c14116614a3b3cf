add_compile_options($<$<COMPILE_LANGUAGE:C>:-Wno-missing-field-initializers>)

set(gpu_headers $<$<BOOL:${RIFFLE_HAS_NCCL}>:${NCCL_INCLUDE_DIR}> ${CUDAToolkit_INCLUDE_DIRS})

# Under NCCL's name, so that the fanout's dlopen finds it loaded. It lies in a folder of its own.
add_library(gpu_double SHARED
  double/contexts.c double/kernels.c double/memory.c double/rules.c double/runtime.c
  double/streams.c)
if(RIFFLE_HAS_NCCL)
  target_sources(gpu_double PRIVATE double/nccl.c)
endif()
target_link_libraries(gpu_double PRIVATE Threads::Threads)
target_include_directories(gpu_double PRIVATE ../.. ../../base/include)
target_include_directories(gpu_double SYSTEM PUBLIC ${gpu_headers})
target_compile_definitions(gpu_double PRIVATE _GNU_SOURCE)
target_link_options(gpu_double INTERFACE LINKER:--no-as-needed)
set_target_properties(gpu_double PROPERTIES OUTPUT_NAME nccl SOVERSION 2 C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/double)

add_library(gpu_harness STATIC outputs.c harness.c)
target_include_directories(gpu_harness SYSTEM PUBLIC ${gpu_headers})
target_link_libraries(gpu_harness PUBLIC riffle_cuda riffle_base)
target_compile_definitions(gpu_harness PUBLIC RIFFLE_HAS_NCCL=$<BOOL:${RIFFLE_HAS_NCCL}>)

add_library(gpu_spin OBJECT spin.cu)
target_include_directories(gpu_spin PRIVATE ../..)

foreach(program test_gpu bench_gpu)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE gpu_harness gpu_spin riffle_cuda_runtime)
  add_executable(${program}_on_double ${program}.c)
  target_link_libraries(${program}_on_double PRIVATE gpu_harness gpu_double)
endforeach()
if(RIFFLE_HAS_NCCL)
  target_link_libraries(test_gpu PRIVATE -Wl,--no-as-needed ${NCCL_LIBRARY})
endif()
