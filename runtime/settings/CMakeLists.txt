add_library(riffle_settings OBJECT
  config.c config_check.c config_input.c config_json.c document_apply.c document_parse.c
  evaluation.c options.c source_files.c values.c weights.c)
target_link_libraries(riffle_settings PUBLIC riffle_abi riffle_io riffle_shuffle PkgConfig::yaml)
