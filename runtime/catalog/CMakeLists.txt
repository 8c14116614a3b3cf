add_library(riffle_catalog OBJECT
  catalog.c common_files.c
  file_order.c fingerprint.c folder_view.c label_search.c open.c overlap.c prefix.c
  source_identity.c source_lists.c source_range.c)
target_link_libraries(riffle_catalog PUBLIC riffle_mpi riffle_ckpt)
