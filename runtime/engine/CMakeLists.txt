add_library(riffle_engine OBJECT
  block_cache.c cache_load.c cache_setup.c collective.c domains.c engine.c exchange.c file_checks.c gaps.c plan.c
  read_ahead.c round.c round_reader.c round_size.c row_builder.c sample_cursor.c
  source_prefetch.c)
target_link_libraries(riffle_engine PUBLIC riffle_output)
