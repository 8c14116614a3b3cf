add_library(riffle_shuffle OBJECT
  decimal.c epoch_plan.c feistel.c group.c mixture.c order.c recut_blocks.c recut_global.c sampler.c
  source_plan.c stream.c timeline.c)
target_link_libraries(riffle_shuffle PUBLIC riffle_base PkgConfig::xxhash)
