"""Writes documents in each format, the way its usual writer does."""

import struct
from pathlib import Path

import h5py
import numpy as np

MEGATRON_CODES = {"u1": 1, "i1": 2, "i2": 3, "i4": 4, "i8": 5, "u2": 8}


def offsets_of(documents):
    return np.cumsum([0, *map(len, documents)])


def megatron(prefix, documents, dtype="u2", sentences=1):
    """Each document is `sentences` sequences, or none if it is empty."""
    cut = [np.array_split(ids, sentences) if len(ids) else [] for ids in documents]
    sequences = [part for parts in cut for part in parts]
    np.concatenate(documents).astype(dtype).tofile(f"{prefix}.bin")
    counts = struct.pack("<QBQQ", 1, MEGATRON_CODES[dtype], len(sequences), len(documents) + 1)
    arrays = [
        np.array([len(part) for part in sequences], "<i4"),
        offsets_of(sequences)[:-1] * np.dtype(dtype).itemsize,
        offsets_of(cut),
    ]
    Path(f"{prefix}.idx").write_bytes(b"MMIDIDX\0\0" + counts + b"".join(map(bytes, arrays)))
    return f"{prefix}.bin"


def llmc(path, documents, dtype="u2"):
    tokens, header = np.concatenate(documents).astype(dtype), np.zeros(256, "<i4")
    header[:3] = *{"u2": (20240520, 1), "u4": (20240801, 7)}[dtype], len(tokens)
    Path(path).write_bytes(header.tobytes() + tokens.tobytes())
    return path


def npy(path, documents, dtype="u2", version=(1, 0)):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, np.concatenate(documents).astype(dtype), version)
    return path


def datatrove(stem, documents, dtype="u2", tokenizer="gpt2"):
    np.concatenate(documents).astype(dtype).tofile(f"{stem}.ds")
    offsets_of(documents)[1:].astype("<u8").tofile(f"{stem}.ds.index")
    count = sum(map(len, documents))
    Path(f"{stem}.ds.metadata").write_text(f"{tokenizer}|{np.dtype(dtype).itemsize}\n{count}\n1 kT")
    return f"{stem}.ds"


def ragged(path, documents, dtype="i4", name="tokens", **options):
    with h5py.File(path, "a") as file:
        data = file.create_dataset(name, (len(documents),), h5py.vlen_dtype(dtype), **options)
        for row, ids in enumerate(documents):
            data[row] = ids
    return path


def hdf5(path, documents, dtype="i4", file_options=None, **options):
    with h5py.File(path, "w", **(file_options or {})) as file:
        file.create_dataset("tokens", data=np.concatenate(documents).astype(dtype), **options)
        file.create_dataset("doc_offsets", data=offsets_of(documents), **options)
    return path


def patch(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset, 0 if offset >= 0 else 2)
        file.write(data)
