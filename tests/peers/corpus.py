"""Tokens that tell their own offset, and what can be judged from those offsets."""

import contextlib
import shutil

import h5py
import numpy as np

SEQ_LEN, BATCH = 4096, 8
TOKENS_MAX = 2**31
REGIONS = 1024


def tokens_at(offsets):
    """Each pair of tokens holds its own number: 15 low bits, then 15 high bits and a flag."""
    pairs = offsets >> 1
    return np.where(offsets & 1, 0x8000 | pairs >> 15, pairs & 0x7FFF).astype(np.uint16)


def samples_in(tokens):
    return (tokens - 1) // SEQ_LEN


def numbers_of(inputs):
    """The samples that rows claim to be, by their first two tokens."""
    return 2 * (inputs[:, 0] | (inputs[:, 1] & 0x7FFF) << 15) // SEQ_LEN


def sample_numbers(inputs, labels, samples):
    """Which of the corpus's samples a batch holds. Raises unless every token of it is right."""
    inputs, labels = np.asarray(inputs), np.asarray(labels)
    for array in inputs, labels:
        if (array.dtype, array.shape, array.flags.c_contiguous) != ("i8", (BATCH, SEQ_LEN), True):
            raise ValueError(f"not a contiguous int64 batch: {array.dtype} {array.shape}")
    numbers = numbers_of(inputs)
    true = tokens_at(numbers[:, None] * SEQ_LEN + np.arange(SEQ_LEN + 1))
    is_known = (numbers >= 0) & (numbers < samples)
    if not is_known.all() or (inputs != true[:, :-1]).any() or (labels != true[:, 1:]).any():
        raise ValueError("a batch holds tokens that are no sample of the corpus")
    return numbers.tolist()


def shuffle_quality(order, samples):
    """The regions that a window of the order touches, over what a random permutation's would.

    The corpus is cut into equal regions, and a window has as many samples as there are regions.
    """
    count = min(REGIONS, samples // 8, len(order))
    windows = np.reshape(order[: len(order) // count * count], (-1, count))
    touched = np.mean([len(np.unique(window * count // samples)) for window in windows])
    sizes, regions = np.unique(
        np.bincount(np.arange(samples) * count // samples), return_counts=True
    )
    missed = np.prod(1 - sizes[:, None] / (samples - np.arange(count)), axis=1)
    return float(touched / (regions * (1 - missed)).sum())


@contextlib.contextmanager
def making(folder):
    """Yields a temporary folder, which is renamed to `folder` once it is whole."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    partial.rename(folder)


def parts(tokens):
    for start in range(0, tokens, 2**22):
        yield start, tokens_at(np.arange(start, min(start + 2**22, tokens), dtype=np.uint32))


def write_headerless(folder, tokens):
    with open(folder / "tokens.bin", "wb") as file:
        for _, part in parts(tokens):
            part.tofile(file)


def write_sparse_headerless(folder, tokens):
    with open(folder / "tokens.bin", "wb") as file:
        file.truncate(2 * tokens)


def write_sparse_hdf5(folder, tokens):
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    creation.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
    with h5py.File(folder / "tokens.h5", "w") as file:
        space = h5py.h5s.create_simple((tokens,))
        h5py.h5d.create(file.id, b"tokens", h5py.h5t.STD_U16LE, space, creation)


def write_hdf5(folder, tokens):
    write_sparse_hdf5(folder, tokens)
    with h5py.File(folder / "tokens.h5", "r+") as file:
        for start, part in parts(tokens):
            file["tokens"][start : start + len(part)] = part


def stored(folder, write, *arguments):
    """The folder, which is written unless an earlier run has left it."""
    if not folder.exists():
        with making(folder) as partial:
            write(partial, *arguments)
    return folder
