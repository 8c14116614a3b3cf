/* Built on the first release's headers, and run with today's library. Each struct lies before bytes
 * that the library must neither read nor write. It prints the first batch. */
#include <riffle_files.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, GUARD = 0x55, STRUCTS_MAX = 16, SEQ_LEN = 4 };

static riffle_error err;
static unsigned char *guards[STRUCTS_MAX];
static int guard_count;

static void *guarded(const void *initial, size_t bytes) {
    unsigned char *memory = malloc(bytes + GUARD_BYTES);
    if (!memory)
        abort();
    memcpy(memory, initial, bytes);
    memset(guards[guard_count++] = memory + bytes, GUARD, GUARD_BYTES);
    return memory;
}

#define GUARDED(type, ...) ((type *)guarded(&(type)__VA_ARGS__, sizeof(type)))

static void check(riffle_status status) {
    if (status != RIFFLE_OK) {
        puts(err.message);
        exit(EXIT_FAILURE);
    }
    for (int i = 0; i < guard_count * GUARD_BYTES; i++)
        if (guards[i / GUARD_BYTES][i % GUARD_BYTES] != GUARD) {
            printf("struct %d was overrun\n", i / GUARD_BYTES);
            exit(EXIT_FAILURE);
        }
}

static void write_tokens(void) {
    static const int64_t ids[] = {100, 101, 102, 103, 104, 105};
    riffle_writer *writer;
    riffle_documents *documents = GUARDED(riffle_documents, RIFFLE_DOCUMENTS_INIT);
    riffle_written *written = GUARDED(riffle_written, RIFFLE_WRITTEN_INIT);
    documents->ids = ids;
    documents->token_count = sizeof ids / sizeof *ids;
    check(riffle_writer_open("t.h5", GUARDED(riffle_writer_options, RIFFLE_WRITER_OPTIONS_INIT),
                             &writer, &err));
    check(riffle_writer_append(writer, documents, &err));
    check(riffle_writer_finish(writer, written, &err));
    printf("written %d\n", (int)written->tokens);
}

static void look_at(riffle_loader *loader) {
    riffle_info *info = GUARDED(riffle_info, RIFFLE_INFO_INIT);
    riffle_source_info *source = GUARDED(riffle_source_info, RIFFLE_SOURCE_INFO_INIT);
    riffle_statistics *statistics = GUARDED(riffle_statistics, RIFFLE_STATISTICS_INIT);
    riffle_query *query = GUARDED(riffle_query, RIFFLE_QUERY_INIT);
    riffle_hits *hits;
    query->source = "web";
    query->token = 2;
    check(riffle_get_info(loader, info, &err));
    check(riffle_get_source(loader, 0, source, &err));
    check(riffle_stats(loader, statistics, &err));
    check(riffle_locate(loader, query, &hits, &err));
    check(riffle_sync(loader, GUARDED(riffle_decision, RIFFLE_DECISION_INIT), &err));
    printf("row_len %d source %s batches %d\n", (int)info->row_len, source->name,
           (int)statistics->batches);
    riffle_hits_free(hits);
}

int main(void) {
    write_tokens();
    riffle_config *config;
    riffle_loader *loader;
    check(riffle_config_create(&config, &err));
    check(riffle_config_add_source(config, "web", "t.h5", &err));
    check(riffle_config_set(config, "seq_len", "4", &err));
    check(riffle_config_set(config, "shuffle", "none", &err));
    check(riffle_config_set_coordinates(
        config, GUARDED(riffle_coordinates, RIFFLE_COORDINATES_INIT), &err));
    check(riffle_open(config, 0, 1, &loader, &err));
    riffle_config_destroy(config);

    static int64_t ids[SEQ_LEN];
    riffle_batch *batch = GUARDED(riffle_batch, RIFFLE_BATCH_INIT);
    batch->input_ids = ids;
    check(riffle_next(loader, batch, &err));
    printf("size %zu rows %d last %d\n", batch->size, batch->row_count, (int)ids[SEQ_LEN - 1]);
    look_at(loader);
    return riffle_close(loader);
}
