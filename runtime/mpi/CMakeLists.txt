add_library(riffle_mpi OBJECT
  at_exit.c comm.c launch.c layout.c lockstep.c rank_task.c same_everywhere.c
  share_exclusions.c share_layouts.c slow_readers.c)
target_link_libraries(riffle_mpi PUBLIC riffle_settings riffle_ckpt PkgConfig::jansson)

if(RIFFLE_MPI)
  target_sources(riffle_mpi PRIVATE comm_mpi.c library.c)
else()
  target_sources(riffle_mpi PRIVATE comm_mpi_absent.c library_absent.c)
endif()
