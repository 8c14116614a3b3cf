"""The output folder, and the record from which an interrupted run goes on.

Shards wait in a hidden folder until all are done, so that no loader takes a part for the whole.

A Folder owns the lock on the folder and the file tokenize.json. Only the main thread uses it.
"""

import contextlib
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..errors import FileError, UsageError
from .inputs import Input

RECORD, UNFINISHED = "tokenize.json", ".unfinished"
# Version 1, which the record does not state, left out empty documents and masks.
VERSION = 2


@dataclass(frozen=True)
class Layout:
    """What all shards must agree on."""

    has_mask: bool = False
    has_positions: bool = False
    has_turns: bool = False  # eos ends turns, so it does not tell where documents end


@dataclass
class Progress:
    shards: int = 0
    tokens: int = 0
    documents: int = 0
    counts: dict[str, int] = field(default_factory=dict)  # of documents that are worth a notice
    mask_fields: dict[str, str] = field(default_factory=dict)  # each set, and where it first was
    input: int = 0  # the shards hold the inputs before this one,
    number: int = 0  # and this one up to that line or row,
    digest: str = ""  # where its records hash to this
    is_done: bool = False


def _describe(item: Input) -> list[Any]:
    status = item.path.stat()
    return [str(item.path.resolve()), item.format, status.st_size, status.st_mtime_ns]


def _write_durably(path: Path, text: str) -> None:
    partial = path.parent / UNFINISHED / path.name
    with open(partial, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class Folder:
    def __init__(self, path: Path, inputs: list[Input], options: dict[str, Any]) -> None:
        self._path, self._options = path, options
        self._inputs = [_describe(item) for item in inputs]
        self.progress, self.layout = Progress(), Layout()

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        self._path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(self._path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise FileError(f"{self._path}: another run is writing there") from None
            except OSError:
                pass  # some parallel file systems have no locks
            self._resume()
            (self._path / UNFINISHED).mkdir(exist_ok=True)
            yield
        finally:
            os.close(descriptor)

    def _resume(self) -> None:
        record = self._path / RECORD
        if not record.exists():
            if set(os.listdir(self._path)) - {UNFINISHED}:
                raise FileError(f"{self._path} is not empty; name a new folder")
            return
        try:
            saved = json.loads(record.read_bytes())
            progress = Progress(**saved["progress"])
            if saved.get("version") != VERSION:
                self._refuse_other_version(progress)
                return
            layout = Layout(**saved["layout"])
            changed = [key for key, now in self._options.items() if saved["options"][key] != now]
            inputs = list(saved["inputs"])
        except (ValueError, KeyError, TypeError):
            raise FileError(f"{record} is damaged, or not Riffle's; name a new folder") from None
        # Inputs that no shard holds may change. So may the current one, as when a bad record is
        # mended: the lines that shards already hold are checked by `Progress.digest` instead.
        written = None if progress.is_done else progress.input
        if inputs[:written] != self._inputs[:written] or progress.input >= len(self._inputs):
            changed.append("inputs")
        if changed and progress.shards:
            raise UsageError(
                f"{self._path} was begun with other {' and '.join(changed)}, or they have changed "
                "since; repeat that command, or name a new folder"
            )
        if progress.shards:
            self.progress, self.layout = progress, layout

    def _refuse_other_version(self, progress: Progress) -> None:
        if progress.shards:
            state = "Its shards can still be read" if progress.is_done else "It cannot be finished"
            raise FileError(
                f"{self._path} was written by another version of Riffle, which numbered documents "
                f"and kept masks differently. {state}; to tokenize again, name a new folder"
            )

    def begin_again(self, layout: Layout) -> None:
        """Forgets the shards. New ones replace them, and `publish` removes any that are left."""
        self.progress, self.layout = Progress(), layout
        self.record()

    @property
    def next_shard(self) -> Path:
        return self._path / UNFINISHED / f"part-{self.progress.shards:05}.h5"

    def record(self) -> None:
        content = {"version": VERSION, "options": self._options, "layout": asdict(self.layout)}
        content["progress"] = asdict(self.progress)
        _write_durably(self._path / RECORD, json.dumps(content | {"inputs": self._inputs}))

    def publish(self, tokenizer: str | None) -> None:
        """May be repeated, if it was cut short."""
        self.progress.is_done = True
        self.record()
        if tokenizer:
            _write_durably(self._path / "tokenizer.json", tokenizer)
        for number in range(self.progress.shards):
            name = f"part-{number:05}.h5"
            if not (self._path / name).exists():
                (self._path / UNFINISHED / name).rename(self._path / name)
        shutil.rmtree(self._path / UNFINISHED)
