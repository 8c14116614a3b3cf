add_library(riffle_trace OBJECT forecast.c locate.c show.c tracer.c)
target_link_libraries(riffle_trace PUBLIC riffle_engine)
