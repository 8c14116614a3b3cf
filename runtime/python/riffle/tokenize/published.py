"""What a folder held before an append, and which of the given inputs are new to it.

An input is known by its path, and by a hash of samples of its bytes, so that one which was moved
or copied is not taken twice either. Only the main thread uses this.
"""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import UsageError
from .content import notice
from .inputs import COMPRESSIONS, Input

SAMPLES, SAMPLE_BYTES = 8, 2**13


def describe(item: Input) -> list[Any]:
    status = item.path.stat()
    return [str(item.path.resolve()), item.format, status.st_size, status.st_mtime_ns]


def _sample_hash(path: Path) -> str:
    size = path.stat().st_size
    digest = hashlib.sha256(b"%d:" % size)
    with open(path, "rb") as file:
        if size <= SAMPLES * SAMPLE_BYTES:
            digest.update(file.read())
        else:
            for number in range(SAMPLES):
                file.seek((size - SAMPLE_BYTES) * number // (SAMPLES - 1))
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]


def hash_if_unchanged(described: list[Any]) -> str | None:
    path, format_, *_ = described
    try:
        is_same = describe(Input(Path(path), format_, None)) == described
        return _sample_hash(Path(path)) if is_same else None
    except OSError:
        return None


def _unpacked(path: str) -> Path:
    return Path(path).with_suffix("") if Path(path).suffix.lower() in COMPRESSIONS else Path(path)


@dataclass
class Published:
    shards: int = 0
    tokens: int = 0
    documents: int = 0
    mask_fields: dict[str, str] = field(default_factory=dict)
    inputs: list[list[Any]] = field(default_factory=list)  # each as `describe` gives it
    hashes: list[str | None] = field(default_factory=list)  # None if it changed before hashing

    def new_among(self, inputs: list[Input], folder: Path) -> list[Input]:
        by_path = {_unpacked(described[0]): described for described in self.inputs}
        # A folder of an earlier release has no hashes, so there the name and size must do.
        by_content = {
            hash_ or (Path(path).name, size): path
            for (path, _, size, _), hash_ in zip(self.inputs, self.hashes, strict=True)
        }
        new, known = [], []
        for item in inputs:
            path, _, size, _ = described = describe(item)
            earlier, namesake = by_path.get(_unpacked(path)), by_content.get((item.path.name, size))
            if earlier == described:
                known.append(str(item.path))
            elif same := by_content.get(_sample_hash(item.path), None if earlier else namesake):
                known.append(str(item.path) if same == path else f"{item.path} (as {same})")
            elif earlier:
                raise UsageError(
                    f"{item.path}: {folder} holds {earlier[0]} already, and the two differ; to add "
                    "records, put only the new ones in a file of another name"
                )
            else:
                new.append(item)
        if known:
            more = f" and {len(known) - 5} more" if known[5:] else ""
            notice(f"left out, as {folder} holds them already: {', '.join(known[:5])}{more}")
        return new
