#include "ckpt/reader_figures.h"

json_t *reader_figures_encode(const reader_figures *self) {
    return json_pack("{si ss sb sI sI sI sI}", "rank", self->rank, "host", self->host.text, "reads",
                     self->reads, "elapsed_ns", (json_int_t)self->elapsed, "read_ns",
                     (json_int_t)self->reading, "wait_ns", (json_int_t)self->waited, "bytes_read",
                     (json_int_t)self->bytes);
}

reader_figures reader_figures_decode(json_t *stored) {
    int rank, reads;
    const char *host;
    json_int_t elapsed, reading, waited, bytes;
    if (json_unpack(stored, "{si ss sb sI sI sI sI}", "rank", &rank, "host", &host, "reads", &reads,
                    "elapsed_ns", &elapsed, "read_ns", &reading, "wait_ns", &waited, "bytes_read",
                    &bytes) != 0)
        return (reader_figures){0};
    return (reader_figures){.elapsed = (uint64_t)elapsed,
                            .reading = (uint64_t)reading,
                            .waited = (uint64_t)waited,
                            .bytes = (uint64_t)bytes,
                            .rank = rank,
                            .reads = reads,
                            .host = host_name_of(host)};
}
