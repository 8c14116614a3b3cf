add_library(riffle_base OBJECT array.c thread_pool.c error.c files.c process.c span.c watchdog.c worker.c)
target_include_directories(riffle_base PUBLIC .. include)
target_compile_definitions(riffle_base PUBLIC $<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>)
target_link_libraries(riffle_base PUBLIC Threads::Threads)
