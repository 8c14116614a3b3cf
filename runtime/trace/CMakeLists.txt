add_library(riffle_trace OBJECT dry_run.c epoch_measure.c folder_status.c forecast.c length.c
  locate.c outlook.c past_changes.c read_forecast.c show.c tracer.c)
target_link_libraries(riffle_trace PUBLIC riffle_engine m)
