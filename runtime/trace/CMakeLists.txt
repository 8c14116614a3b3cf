add_library(riffle_trace OBJECT dry_run.c epoch_measure.c forecast.c length.c locate.c show.c
  tracer.c)
target_link_libraries(riffle_trace PUBLIC riffle_engine)
