add_library(riffle_mpi OBJECT
  at_exit.c comm.c comm_mpi.c launch.c layout.c lockstep.c same_everywhere.c share_exclusions.c)
target_link_libraries(riffle_mpi PUBLIC riffle_settings MPI::MPI_C PkgConfig::jansson)
