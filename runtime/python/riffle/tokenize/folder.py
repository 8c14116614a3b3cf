"""The output folder, and the record from which an interrupted run goes on.

Shards wait in a hidden folder until all are done, so that no loader takes a part for the whole.
An append is a run of its own, whose shards are numbered on from those that are published.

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
from .published import Published, describe, hash_if_unchanged

RECORD, UNFINISHED = "tokenize.json", ".unfinished"
# Version 1, which the record does not state, left out empty documents and masks.
VERSION = 2
# The record of a folder that was appended to. A release that cannot append must refuse it.
APPENDED_VERSION = 3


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


def _shard_name(number: int) -> str:
    return f"part-{number:05}.h5"


def _write_durably(path: Path, text: str) -> None:
    partial = path.parent / UNFINISHED / path.name
    with open(partial, "w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


@dataclass
class Record:
    """What tokenize.json says. All but `published` and `layout` is of the latest run."""

    options: dict[str, Any]
    layout: Layout
    progress: Progress
    inputs: list[list[Any]]
    hashes: list[str | None]  # of the inputs, once the run is done
    published: Published


class Folder:
    def __init__(
        self, path: Path, inputs: list[Input], options: dict[str, Any], appends: bool
    ) -> None:
        self._path, self._options, self._appends = path, options, appends
        self.inputs = inputs  # once it is locked, only those that are not published
        self._described: list[list[Any]] = []
        self._hashes: list[str | None] = []
        self.progress, self.layout, self.published = Progress(), Layout(), Published()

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

    def _read_record(self) -> Record | None:
        record = self._path / RECORD
        if not record.exists():
            if set(os.listdir(self._path)) - {UNFINISHED}:
                raise FileError(f"{self._path} is not empty; name a new folder")
            return None
        try:
            saved = json.loads(record.read_bytes())
            progress = Progress(**saved["progress"])
            if saved.get("version") not in (VERSION, APPENDED_VERSION):
                self._refuse_other_version(progress)
                return None
            options = {key: saved["options"][key] for key in self._options}
            published = Published(**saved.get("published", {}))
            layout, hashes = Layout(**saved["layout"]), list(saved.get("hashes", []))
            return Record(options, layout, progress, list(saved["inputs"]), hashes, published)
        except (ValueError, KeyError, TypeError):
            raise FileError(f"{record} is damaged, or not Riffle's; name a new folder") from None

    def _resume(self) -> None:
        saved = self._read_record()
        if saved and (saved.published.shards or (self._appends and saved.progress.is_done)):
            self._prepare_append(saved)
        self._described = [describe(item) for item in self.inputs]
        if not saved or not saved.progress.shards:
            return
        progress, changed = saved.progress, self._changed_options(saved)
        # Inputs that no shard holds may change. So may the current one, as when a bad record is
        # mended: the lines that shards already hold are checked by `Progress.digest` instead.
        written = None if progress.is_done else progress.input
        if saved.inputs[:written] != self._described[:written] or progress.input >= len(
            self.inputs
        ):
            changed.append("inputs")
        if changed:
            raise UsageError(
                f"{self._path} was begun with other {' and '.join(changed)}, or they have changed "
                f"since; repeat that command, or {self.way_out}"
                + (". To add inputs, give --append" if progress.is_done else "")
            )
        self.progress, self.layout, self._hashes = progress, saved.layout, saved.hashes

    @property
    def way_out(self) -> str:
        """What to do about a run that cannot go on."""
        if self.published.shards:
            return f"remove {self._path / UNFINISHED} to give up the unfinished append"
        return "name a new folder"

    def _changed_options(self, saved: Record) -> list[str]:
        return [key for key, now in self._options.items() if saved.options[key] != now]

    def _prepare_append(self, saved: Record) -> None:
        """Leaves in `saved` only the progress that this run goes on from."""
        if not self._appends:
            raise UsageError(f"{self._path} has been appended to; give --append to add more")
        if changed := self._changed_options(saved):
            raise UsageError(
                f"{self._path} was written with other {' and '.join(changed)}; append with the "
                "same, or name a new folder"
            )
        self.published = published = saved.published
        self.layout = saved.layout
        if saved.progress.is_done:
            self._move_shards(saved.progress.shards)  # in case a kill cut that short
            published.shards += saved.progress.shards
            published.tokens += saved.progress.tokens
            published.documents += saved.progress.documents
            published.mask_fields = saved.progress.mask_fields
            published.inputs += saved.inputs
            published.hashes += saved.hashes or map(hash_if_unchanged, saved.inputs)
        if saved.progress.is_done or not self._waiting_shard(0).exists():
            saved.progress = Progress()
        self.progress = Progress(mask_fields=dict(published.mask_fields))
        self._check_published()
        self.inputs = published.new_among(self.inputs, self._path)

    def _check_published(self) -> None:
        """New shards must come last, and without a gap, or no loader would take them up."""
        expected = set(map(_shard_name, range(self.published.shards)))
        found = {path.name for path in self._path.glob("[!.]*.h5")}
        if missing := expected - found:
            raise FileError(f"{self._path / min(missing)} is missing; put it back, and then append")
        if foreign := found - expected:
            raise FileError(
                f"{self._path / min(foreign)} is none of the folder's shards; move it away, and "
                "then append"
            )

    def _refuse_other_version(self, progress: Progress) -> None:
        if progress.shards:
            state = "Its shards can still be read" if progress.is_done else "It cannot be finished"
            raise FileError(
                f"{self._path} was written by another version of Riffle, which numbered documents "
                f"and kept masks differently. {state}; to tokenize again, name a new folder"
            )

    def begin_again(self, layout: Layout) -> None:
        """Forgets this run's shards. New ones replace them, and `publish` removes any others."""
        self.progress, self.layout = Progress(mask_fields=dict(self.published.mask_fields)), layout
        self.record()

    def _waiting_shard(self, number: int) -> Path:
        return self._path / UNFINISHED / _shard_name(self.published.shards + number)

    @property
    def next_shard(self) -> Path:
        return self._waiting_shard(self.progress.shards)

    def record(self) -> None:
        content = {"version": VERSION, "options": self._options, "layout": asdict(self.layout)}
        content |= {"progress": asdict(self.progress), "inputs": self._described}
        content["hashes"] = self._hashes
        if self.published.shards:
            content |= {"version": APPENDED_VERSION, "published": vars(self.published)}
        _write_durably(self._path / RECORD, json.dumps(content))

    def _move_shards(self, count: int) -> None:
        """In order, so that a loader finds a beginning of them at any moment."""
        for waiting in map(self._waiting_shard, range(count)):
            if (shard := self._path / waiting.name).exists():
                continue
            if not waiting.exists():
                raise FileError(f"{shard} is missing; put it back, or name a new folder")
            waiting.rename(shard)

    def publish(self, tokenizer: str | None) -> None:
        """May be repeated, if it was cut short."""
        if self.progress.shards:
            self.progress.is_done = True
            self._hashes = self._hashes or list(map(hash_if_unchanged, self._described))
            self.record()
        if tokenizer and not (self.published.shards and (self._path / "tokenizer.json").exists()):
            _write_durably(self._path / "tokenizer.json", tokenizer)
        self._move_shards(self.progress.shards)
        shutil.rmtree(self._path / UNFINISHED)
