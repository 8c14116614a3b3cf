add_library(riffle_shuffle OBJECT decimal.c feistel.c mixture.c order.c stream.c)
target_link_libraries(riffle_shuffle PUBLIC riffle_base PkgConfig::xxhash)
