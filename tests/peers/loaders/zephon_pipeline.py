"""A Pipeline that fetches and batches stored rows in a global shuffle.

Of its formats, litdata's chunks of tokens take it the least CPU for a row.
"""

import os

from corpus import BATCH
from zephon import Pipeline
from zephon.io import Dataset
from zephon.work import StaticMixtureWorkSource

from . import lit_data, rows

PACKAGE, FORMAT = "zephon", lit_data.FORMAT
WAYS = [
    {"runner": "inline", "fetch": 1024},
    {"runner": "inline", "fetch": 256},
    {"runner": "threads", "fetch": 1024, "parallelism": 1},
    {"runner": "threads", "fetch": 1024, "parallelism": 2},
    {"runner": "process", "fetch": 1024, "parallelism": 2},
    {"runner": "inline", "fetch": 1024, "mtp_mode": True},
]
COLD_WAYS = [{"runner": "threads", "fetch": 256, "parallelism": 8}]
CAPPED_WAYS = [
    {**WAYS[0], "local_cache": True},
    {**WAYS[2], "local_cache": True},
    {**WAYS[0], "page_cache": True},
]
write, write_large = lit_data.write, lit_data.write_large


class Loader:
    def __init__(self, folder, cache, state, fetch, parallelism=1, local_cache=False, **options):
        os.environ["ZEPHON_CATALOG_DIR"] = str(cache / "catalog")
        dataset = Dataset.from_path("tokens", str(folder))
        work = StaticMixtureWorkSource(
            [dataset],
            {"tokens": 1.0},
            chunk_size=min(len(dataset) // 16, 16384),  # a pass leaves out a last, short chunk
            shuffle_block_size="global",
            exhausted_policy="repeat",
            reshuffle_on_repeat=True,
        )
        # A fetch opens each shard that it touches anew, so it pays to fetch many rows at once.
        self.pipeline = Pipeline(work).fetch(parallelism, max_batch=fetch)
        if local_cache:
            options["io_options"] = {"cache": {"enabled": True, "root": cache}}
            self.pipeline.prefetch(parallelism=8)
        self.pipeline.batch(BATCH).options(auto_validation="off", **options)
        if state:
            self.pipeline.restore(state)

    def state(self, batches):
        return self.pipeline.checkpoint()

    def __iter__(self):
        for batch in self.pipeline:
            yield rows.widened(rows.stacked([record.payload for record in batch.records]))
