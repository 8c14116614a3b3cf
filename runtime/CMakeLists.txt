set(layers riffle_base riffle_shuffle riffle_io riffle_ckpt)
if(RIFFLE_HAS_CUDA)
  list(APPEND layers riffle_cuda)
else()
  add_library(riffle_cuda_runtime INTERFACE)
endif()

# Each folder is an object library, and uses only those before it: see tests/layers/check.py.
foreach(folder abi settings mpi catalog history output engine trace files loader)
  add_subdirectory(${folder})
  list(APPEND layers riffle_${folder})
endforeach()

# For the command and the tests, which use more than the public API. Link riffle_cuda_runtime too.
add_library(riffle_internals STATIC)
target_link_libraries(riffle_internals PUBLIC ${layers})

add_library(riffle SHARED)
target_link_libraries(riffle PRIVATE ${layers} riffle_cuda_runtime)
target_include_directories(riffle INTERFACE include ../base/include)
target_link_options(riffle PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
set_target_properties(riffle PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)

add_subdirectory(cli)
