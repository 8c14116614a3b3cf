add_library(riffle_history OBJECT change.c history.c history_open.c replay.c resume.c retired.c state.c
  state_json.c)
target_link_libraries(riffle_history PUBLIC riffle_catalog)
