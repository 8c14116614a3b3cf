add_library(riffle_output OBJECT cpu.c expand.c kernels.c output.c)
target_link_libraries(riffle_output PUBLIC riffle_history)

if(RIFFLE_HAS_CUDA)
  target_sources(riffle_output PRIVATE gpu.c)
  target_link_libraries(riffle_output PUBLIC riffle_cuda)
else()
  target_sources(riffle_output PRIVATE gpu_absent.c ../../cuda/device_absent.c)
endif()

# Only these files may use the wider instructions; kernels.c picks one at run time.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_sources(riffle_output PRIVATE kernels_avx2.c kernels_avx512.c)
  set_source_files_properties(kernels_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
  set_source_files_properties(kernels_avx512.c PROPERTIES COMPILE_OPTIONS -mavx512bw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  target_sources(riffle_output PRIVATE kernels_neon.c)
endif()
