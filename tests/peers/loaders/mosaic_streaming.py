"""StreamingDataset on local, uncompressed MDS shards of fixed-size rows."""

from corpus import BATCH, SEQ_LEN
from streaming import MDSWriter, StreamingDataset
from torch.utils.data import DataLoader

from . import rows

PACKAGE, FORMAT, WAYS = "mosaicml-streaming", "mds", rows.WORKERS
COLD_WAYS = rows.MANY_WORKERS
# Without its local cache it opens a shard for every sample.
CAPPED_WAYS = [{"workers": count, "local_cache": True} for count in (2, 1, 0)]


def write(folder, tokens):
    columns = {"tokens": f"ndarray:uint16:{SEQ_LEN + 1}"}
    with MDSWriter(out=str(folder), columns=columns, size_limit=2**26 + 2**16) as writer:
        for row in rows.all_rows(tokens):
            writer.write({"tokens": row})


def renamed(shard, name):
    return {**shard, "raw_data": {**shard["raw_data"], "basename": name}}


def write_large(folder, tokens):
    write(folder, rows.SHARD_ROWS * SEQ_LEN + 1)
    rows.repeat_shard(folder, tokens, "shards", renamed)


def collated(samples):
    return rows.stacked([sample["tokens"] for sample in samples])


class Loader:
    def __init__(self, folder, cache, state, workers, local_cache=False):
        places = {"remote": folder, "local": cache} if local_cache else {"local": folder}
        places = {key: str(path) for key, path in places.items()}
        # Its threads sleep 7 ms whenever they are `predownload` samples ahead, by default 64.
        self.dataset = StreamingDataset(**places, batch_size=BATCH, shuffle=True, predownload=1024)
        if state:
            self.dataset.load_state_dict(state)
        self.workers = rows.in_workers(workers)

    def state(self, batches):
        return self.dataset.state_dict(batches * BATCH, from_beginning=False)

    def __iter__(self):
        return rows.endless(DataLoader(self.dataset, BATCH, collate_fn=collated, **self.workers))
