add_library(riffle_cli OBJECT
  arguments.c file_check.c inputs.c inspect.c job.c locate.c main.c open_replay.c parallel_steps.c
  plan.c progress.c report.c show.c temp_files.c trainer.c verify.c
  print_readers.c status.c units.c
  bench/bare.c bench/bench.c bench/cache.c bench/ceiling.c bench/checks.c bench/data.c bench/far.c
  bench/files.c bench/forecast.c bench/formats.c bench/mixing.c bench/padding.c bench/planning.c
  bench/saves.c bench/setup.c bench/shards.c bench/startup.c bench/steps.c bench/throughput.c
  bench/weights.c bench/exclusions.c bench/changed_resume.c bench/metadata.c bench/stages.c
  completion.c manual.c version.c
  pack/bounds.c pack/exclude.c pack/inputs.c pack/pack.c
  run/dump.c run/print.c run/progress_log.c run/report.c run/resume.c run/run.c)
target_link_libraries(riffle_cli PUBLIC riffle_internals)

add_executable(riffle_command)
target_link_libraries(riffle_command PRIVATE riffle_cli riffle_internals riffle_cuda_runtime)
set_target_properties(riffle_command PROPERTIES OUTPUT_NAME riffle)
