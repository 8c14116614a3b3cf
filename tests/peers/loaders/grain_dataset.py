"""A globally shuffled MapDataset, on Grain's ArrayRecord files or on headerless tokens."""

import itertools

import corpus
import grain
from array_record.python.array_record_module import ArrayRecordWriter
from corpus import BATCH, SEQ_LEN

from . import grain_sources, rows

PACKAGE, FORMAT = "grain", "headerless"
RECORDS, READ = {"format": "array_record"}, {"access": "pread"}
WAYS = [{**source, **count} for source in ({"access": "mmap"}, RECORDS) for count in rows.WORKERS]
COLD_WAYS = [{**source, "threads": count} for source in (READ, RECORDS) for count in (16, 64)]
CAPPED_WAYS = [
    *({"access": "mmap", **way} for way in rows.MAPPING_WAYS),
    {**READ, "threads": 16},
    {**RECORDS, "threads": 16},
]
SOURCES = {"mmap": grain_sources.Mapped, "pread": grain_sources.Read, None: grain_sources.records}
write, write_large = corpus.write_headerless, corpus.write_sparse_headerless


def write_records(folder, tokens):
    """Uncompressed, and with one record in a group, which is what random access needs."""
    writer = ArrayRecordWriter(str(folder / "tokens.array_record"), "group_size:1,uncompressed")
    for row in rows.all_rows(tokens):
        writer.write(row.tobytes())
    writer.close()


OTHER_FORMATS = {"array_record": write_records}


class Loader:
    def __init__(self, folder, cache, state, access=None, workers=0, threads=0):
        # Grain's cost for each element is spread over several batches. A thread reads an element's
        # rows one after another, so threads get single batches.
        batches = 1 if threads else rows.BATCHES_IN_A_MESSAGE
        dataset = (
            grain.MapDataset.source(SOURCES[access](folder))
            .shuffle(seed=0)
            .repeat()
            .batch(BATCH * batches, batch_fn=grain_sources.joined)
            .to_iter_dataset(grain.ReadOptions(threads, prefetch_buffer_size=2 * threads))
        )
        if workers:
            options = grain.MultiprocessingOptions(workers, per_worker_buffer_size=4)
            dataset = dataset.mp_prefetch(options)
        self.messages, self.before, self.taken = iter(dataset), None, 0
        if state:
            self.messages.set_state(state["before"])
            self.taken = state["taken"]

    def state(self, batches):
        """Grain's state before the current message, and the batches taken from that."""
        return {"before": self.before, "taken": self.taken}

    def __iter__(self):
        while True:
            self.before = self.messages.get_state()
            message = next(self.messages).reshape(-1, BATCH, SEQ_LEN + 1)
            for batch in itertools.islice(message, self.taken, None):
                self.taken += 1
                yield rows.widened(batch)
            self.taken = 0
