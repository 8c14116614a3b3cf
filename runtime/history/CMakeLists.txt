add_library(riffle_history OBJECT change.c held_out.c history.c history_open.c past_json.c replay.c resume.c resume_source.c retired.c state.c
  state_json.c)
target_link_libraries(riffle_history PUBLIC riffle_catalog)
