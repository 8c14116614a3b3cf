add_library(riffle_cli OBJECT
  arguments.c bench.c bench_ceiling.c bench_checks.c bench_data.c bench_documents.c bench_far.c bench_files.c
  bench_formats.c bench_mixing.c bench_padding.c bench_planning.c bench_saves.c bench_shards.c
  bench_startup.c bench_steps.c bench_throughput.c dump.c file_check.c following.c forecast.c
  inputs.c inspect.c job.c locate.c main.c
  pack.c pack_bounds.c pack_inputs.c plan.c progress.c report.c run.c run_report.c run_resume.c scratch.c show.c
  sweep.c trainer.c verify.c)
target_link_libraries(riffle_cli PUBLIC riffle_internals)

add_executable(riffle_command)
target_link_libraries(riffle_command PRIVATE riffle_cli riffle_internals riffle_cuda_runtime)
set_target_properties(riffle_command PROPERTIES OUTPUT_NAME riffle)
