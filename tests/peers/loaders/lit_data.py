"""StreamingDataset with TokensLoader, on local, uncompressed chunks."""

from corpus import BATCH, SEQ_LEN
from litdata import StreamingDataLoader, StreamingDataset, TokensLoader
from litdata.streaming import Cache

from . import rows

PACKAGE, FORMAT, WAYS = "litdata", "litdata", rows.WORKERS
COLD_WAYS = rows.MANY_WORKERS
CAPPED_WAYS = [{**count, "local_cache": True} for count in rows.WORKERS] + rows.MAPPING_WAYS


def write(folder, tokens):
    size = rows.SHARD_ROWS * (SEQ_LEN + 1)
    cache = Cache(str(folder), chunk_size=size, item_loader=TokensLoader())
    for number, row in enumerate(rows.all_rows(tokens)):
        cache[number] = row
    cache.done()
    cache.merge()


def write_large(folder, tokens):
    write(folder, rows.SHARD_ROWS * SEQ_LEN + 1)
    rows.repeat_shard(folder, tokens, "chunks", lambda chunk, name: {**chunk, "filename": name})


class Loader:
    def __init__(self, folder, cache, state, workers, local_cache=False):
        dataset = StreamingDataset(
            f"local:{folder}" if local_cache else str(folder),
            cache_dir=str(cache) if local_cache else None,
            item_loader=TokensLoader(SEQ_LEN + 1),
            shuffle=True,
            item_shuffle_window="full",
        )
        self.loader = StreamingDataLoader(
            dataset, batch_size=BATCH, collate_fn=rows.stacked, **rows.in_workers(workers)
        )
        if state:
            self.loader.load_state_dict(state)

    def state(self, batches):
        return self.loader.state_dict()

    def __iter__(self):
        return rows.endless(self.loader)
