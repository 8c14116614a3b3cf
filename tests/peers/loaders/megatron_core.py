"""GPTDataset at its fastest: documents so long that a sample is one slice, and no masks."""
# ruff: noqa: E402

import itertools
from types import SimpleNamespace

import corpus
import numpy as np
import torch
from corpus import BATCH, SEQ_LEN
from torch.utils.data import DataLoader

from . import rows

# Megatron-Core's model code, which is imported but never run here, needs this of an older torch.
torch.jit.script = lambda function: function

from megatron.core.datasets import helpers  # noqa: F401  (loaded off the clock)
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.indexed_dataset import IndexedDatasetBuilder
from megatron.core.datasets.utils import Split

PACKAGE, FORMAT = "megatron-core", "megatron"
WAYS, COLD_WAYS, CAPPED_WAYS = rows.WORKERS, rows.MANY_WORKERS, rows.MAPPING_WAYS
DOCUMENT_MAX = 2**31 - 1


def write_with(write_tokens, folder, tokens):
    whole, rest = divmod(tokens, DOCUMENT_MAX)
    builder = IndexedDatasetBuilder(str(folder / "tokens.bin"), np.uint16)
    for length in [DOCUMENT_MAX] * whole + [rest]:
        builder.add_document(torch.empty(0), [length])
    builder.finalize(str(folder / "tokens.idx"))
    write_tokens(folder, tokens)


def write(folder, tokens):
    write_with(corpus.write_headerless, folder, tokens)


def write_large(folder, tokens):
    write_with(corpus.write_sparse_headerless, folder, tokens)


def collated(samples):
    return tuple(torch.stack([sample[key] for sample in samples]) for key in ("tokens", "labels"))


def narrowed(samples):
    stored = np.empty((len(samples), SEQ_LEN + 1), np.uint16)
    for row, sample in zip(stored, samples, strict=True):
        row[:-1], row[-1] = sample["tokens"].numpy(), sample["labels"].numpy()[-1]
    return stored


class Loader:
    def __init__(self, folder, cache, state, workers):
        prefix = str(folder / "tokens")
        config = GPTDatasetConfig(
            random_seed=0,
            sequence_length=SEQ_LEN,
            blend=([prefix], None),
            split="1,0,0",
            path_to_cache=str(cache),
            tokenizer=SimpleNamespace(vocab_size=2**16, eod=0, unique_identifiers={}),
            reset_position_ids=False,
            reset_attention_mask=False,
            eod_mask_loss=False,
            create_attention_mask=False,
        )
        stored = GPTDataset.build_low_level_dataset(prefix, config)
        documents = np.arange(len(stored), dtype=np.int32)
        self.dataset = GPTDataset(stored, prefix, documents, None, Split.train, config)
        self.start, self.workers = state["consumed_samples"] if state else 0, workers

    def state(self, batches):
        return {"consumed_samples": self.start + batches * BATCH}

    def __iter__(self):
        count = len(self.dataset)
        loader = DataLoader(
            self.dataset,
            batch_size=BATCH,
            sampler=(number % count for number in itertools.count(self.start)),
            collate_fn=narrowed if self.workers else collated,
            **rows.in_workers(self.workers),
        )
        return map(rows.widened, loader) if self.workers else iter(loader)
