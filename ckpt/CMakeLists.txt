add_library(riffle_ckpt OBJECT
  claim.c folder.c journal.c owner.c prune.c record.c saver.c journal_writer.c checksummed_json.c select.c
  reader_figures.c status_file.c status_writer.c step.c)
target_link_libraries(riffle_ckpt PUBLIC riffle_base PkgConfig::jansson PkgConfig::xxhash)
