add_library(riffle_loader OBJECT
  change.c checkpoint.c connect.c control_file.c first_use.c info.c loader.c news.c next.c
  open.c open_loaders.c progress_file.c restore.c seek.c stream_cursor.c sync.c trace.c)
target_link_libraries(riffle_loader PUBLIC riffle_files)
