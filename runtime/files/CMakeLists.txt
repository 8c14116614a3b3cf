add_library(riffle_files OBJECT spool.c user_readers.c writer.c)
target_link_libraries(riffle_files PUBLIC riffle_trace)
