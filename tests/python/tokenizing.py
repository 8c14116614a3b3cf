"""Inputs for `riffle.tokenize`, and its output as h5py reads it.

Tokenizers are written as JSON, so that the tests run with any version of `tokenizers`.
"""

import json
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from riffle.tokenize.__main__ import main

EOS, UNKNOWN, UMLAUT = 100, 101, 102


def write_tokenizer(folder, model, special=None, config=None, **parts):
    """`special` has the ids of the added tokens."""
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [flags | {"id": n, "content": s, "special": True} for s, n in (special or {}).items()]
    definition = {"version": "1.0", "added_tokens": added, "model": model}
    definition |= {"pre_tokenizer": {"type": "WhitespaceSplit"}} | parts
    Path(folder).mkdir()
    Path(folder, "tokenizer.json").write_text(json.dumps(definition))
    Path(folder, "tokenizer_config.json").write_text(json.dumps(config or {}))


@pytest.fixture
def words(in_own_folder):
    """A tokenizer in which `w7` is 7. Like many a model's, it truncates, pads and adds tokens."""
    vocabulary = {f"w{n}": n for n in range(100)} | {"<e>": EOS, "?": UNKNOWN, "wü": UMLAUT}
    padding = {"strategy": {"Fixed": 9}, "direction": "Right", "pad_to_multiple_of": None}
    write_tokenizer(
        "words",
        {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"},
        config={"eos_token": {"content": "<e>"}},
        post_processor={"type": "BertProcessing", "sep": ["?", UNKNOWN], "cls": ["?", UNKNOWN]},
        truncation={"direction": "Right", "max_length": 2, "strategy": "LongestFirst", "stride": 0},
        padding=padding | {"pad_id": 0, "pad_type_id": 0, "pad_token": "w0"},
    )


def tokenize(*arguments):
    return main(["out", "--tokenizer", "words", *arguments])


def write_records(name, records):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    if name.endswith(".jsonl"):
        Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    else:
        keys = dict.fromkeys(key for record in records for key in record)
        pq.write_table(pa.table({key: [r.get(key) for r in records] for key in keys}), name)


def documents_in(folder, dataset="tokens"):
    """Fails if a shard lacks the dataset."""
    documents = []
    for path in sorted(Path(folder).glob("*.h5")):
        with h5py.File(path) as file:
            parts = np.split(file[dataset][:], file["doc_offsets"][1:-1].astype(int))
            documents += [part.tolist() for part in parts]
    return documents


def attribute_in(folder, name):
    """The one that all shards have, or None."""
    values = set()
    for path in Path(folder).glob("*.h5"):
        with h5py.File(path) as file:
            values.add(file.attrs.get(name))
    (value,) = values
    return value.decode() if isinstance(value, bytes) else value
