"""Tells a data set's splits by the names of its files, so that test data is not trained on.

The main thread calls it while it lists the inputs, and it keeps nothing.
"""

import os
import re
from pathlib import Path

from .saved_datasets import SavedDatasets

# Mostly the words by which `datasets` finds splits.
SPLIT_OF_WORD = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "eval", "evaluation", "holdout", "heldout"], "test"),
}
# How the hub names the shards of a split, whatever it is called, in a folder `data`.
SHARD = re.compile(r"(\w+)-\d{5}-of-\d{5}")


def _by_word(relative: str) -> str | None:
    words = re.findall("[a-z]+", relative.lower())
    return next((SPLIT_OF_WORD[word] for word in reversed(words) if word in SPLIT_OF_WORD), None)


def find_splits(paths: list[Path], saved: SavedDatasets) -> dict[str | None, Path]:
    """The first file of each split. Files that name none are under None."""
    absolute = [Path(os.path.abspath(path)) for path in paths]
    shared = len(os.path.commonpath([path.parent for path in absolute]))
    by_word = [_by_word(str(path)[shared:]) for path in absolute]
    has_words = any(by_word)
    found: dict[str | None, Path] = {}
    for path, whole, split in zip(paths, absolute, by_word, strict=True):
        shard = SHARD.match(path.name) if has_words or whole.parent.name == "data" else None
        if shard and (not split or _by_word(shard[1])):
            split = shard[1]  # such as `train_sft` or `unsupervised`
        found.setdefault(saved.split_of(whole) or split, path)
    return found
