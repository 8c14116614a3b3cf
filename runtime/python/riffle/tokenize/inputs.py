"""Which files the command line means, and of which format.

It leaves out notes and caches, and refuses what would double documents or mix splits. The main
thread calls it once, before any record is read.
"""

import argparse
import glob
import itertools
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import FileError, UsageError
from .content import notice
from .saved_datasets import SavedDatasets
from .splits import find_splits

COMPRESSIONS = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".zstd": "zstd"}
FORMATS = {
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".txt", ".text", ".md"], "text"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather"], "arrow"),
}
NOTE = re.compile(r"(README|LICENSE)(\.md|\.txt)?", re.IGNORECASE)


@dataclass(frozen=True)
class Input:
    path: Path
    format: str | None
    compression: str | None


def _classify(path: Path, given_format: str | None) -> Input:
    compression = COMPRESSIONS.get(path.suffix.lower())
    suffix = (path.with_suffix("") if compression else path).suffix.lower()
    return Input(path, given_format or FORMATS.get(suffix), compression)


def _natural(path: Path) -> tuple[list[str | int], Path]:
    parts = re.split(r"([0-9]+)", str(path))
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], path


def _notify_left_out(paths: list[Path], why: str) -> None:
    if paths:
        more = f" and {len(paths) - 5} more" if paths[5:] else ""
        notice(f"left out, {why}: {', '.join(map(str, paths[:5]))}{more}")


def _matches(pattern: str) -> list[Path]:
    # `glob` takes a folder that it cannot list for an empty one.
    above = os.path.dirname(f"{pattern}/*" if pattern.endswith("**") else pattern)
    while glob.has_magic(above):
        for folder in filter(os.path.isdir, glob.glob(above, recursive=True)):
            os.scandir(folder).close()
        above = os.path.dirname(above)
    if os.path.isdir(above):
        os.scandir(above).close()
    return sorted(map(Path, glob.glob(pattern, recursive=True)), key=_natural)


def _check_each(inputs: list[Input]) -> None:
    seen = set()
    for item in inputs:
        if not stat.S_ISREG(item.path.stat().st_mode):
            raise FileError(f"{item.path}: a regular file is needed, so that it can be read again")
        if not item.format:
            raise UsageError(f"{item.path}: its name does not tell its format; give --format")
        if item.compression and item.format in ("parquet", "arrow"):
            raise UsageError(f"{item.path}: unpack it first; a table has compression of its own")
        if item.path.resolve() in seen:
            raise UsageError(f"{item.path} is given twice, which would double its documents")
        seen.add(item.path.resolve())


def _check_no_packed_copies(inputs: list[Input]) -> None:
    paths = {item.path for item in inputs}
    for item in inputs:
        if item.compression and (unpacked := item.path.with_suffix("")) in paths:
            raise UsageError(
                f"{unpacked} lies beside {item.path}, which would double its documents; remove "
                "one, or name the files"
            )


class Listing:
    def __init__(self, options: argparse.Namespace) -> None:
        self._format, self._joins_splits = options.format, options.join_splits
        self._output = options.output.resolve()
        self._saved = SavedDatasets()

    def _walk(self, folder: Path, above: frozenset[Path]) -> Iterator[Path]:
        """Follows links to folders, and leaves hidden files out."""
        if (real := folder.resolve()) in above or real == self._output:
            return
        self._saved.check_whole(folder)
        is_saved = self._saved.data_files(folder) is not None
        for name in os.listdir(folder):
            if name.startswith("."):
                continue
            # `stat` fails for a broken link, which may have led to a folder of documents.
            if stat.S_ISDIR((path := folder / name).stat().st_mode) and not is_saved:
                yield from self._walk(path, above | {real})
            else:
                yield path

    def _without_leftovers(self, paths: list[Path]) -> list[Path]:
        leftovers = dict.fromkeys(filter(self._saved.is_leftover, paths))
        if len(leftovers) == len(paths):  # so they are what the user means
            leftovers = dict.fromkeys(filter(self._saved.is_own_leftover, paths))
        told = [path for path in leftovers if path.suffix != ".json"]
        _notify_left_out(told, "as `datasets` would not load it")
        return self._saved.in_saved_order([path for path in paths if path not in leftovers])

    def _classified(self, paths: list[Path]) -> list[Input]:
        paths = [path for path in paths if not path.resolve().is_relative_to(self._output)]
        return [_classify(path, self._format) for path in self._without_leftovers(paths)]

    def _in_folder(self, folder: Path) -> list[Input]:
        found = self._classified(sorted(self._walk(folder, frozenset()), key=_natural))
        # A published data set has notes beside its data, such as README.md.
        formats = {item.format for item in found}
        wanted = formats & {"parquet", "arrow"} or formats & {"jsonl"} or {"text"}
        others = [item.path for item in found if item.format not in wanted]
        _notify_left_out(others, f"as not {' or '.join(sorted(map(str, wanted)))}")
        return [item for item in found if item.format in wanted]

    def _in_glob(self, pattern: str) -> list[Input]:
        found: list[Input] = []
        for is_folder, paths in itertools.groupby(_matches(pattern), Path.is_dir):
            if is_folder:
                found += (item for folder in paths for item in self._in_folder(folder))
            else:
                found += self._classified(list(paths))
        found = list(dict.fromkeys(found))  # `**` matches a folder and its files
        for folder in {item.path.parent for item in found}:
            self._saved.check_whole(folder)
        if any(item.format not in ("text", None) for item in found):
            notes = [item.path for item in found if NOTE.fullmatch(item.path.name)]
            _notify_left_out(notes, "as a note")
            found = [item for item in found if not NOTE.fullmatch(item.path.name)]
        return found

    def _splits_in(self, inputs: list[Input]) -> tuple[dict[str | None, Path], str]:
        splits = find_splits([item.path for item in inputs], self._saved)
        return splits, ", ".join(f"`{name}` ({path})" for name, path in splits.items() if name)

    def _named_by(self, word: str) -> list[Input]:
        if os.path.lexists(word) and not Path(word).is_dir():
            is_output = Path(word).resolve().is_relative_to(self._output)
            found = [] if is_output else [_classify(Path(word), self._format)]
        else:
            found = self._in_folder(Path(word)) if Path(word).is_dir() else self._in_glob(word)
            found = self._without_extras(found)
        if not found:
            raise FileError(f"{word}: there is no such file, or nothing to tokenize in it")
        _check_no_packed_copies(found)
        splits, names = self._splits_in(found)
        if len(splits.keys() - {None}) > 1 and not self._joins_splits:
            raise UsageError(
                f"{word} holds the splits {names}; name the files or the folder of one, or give "
                "--join-splits to train on all"
            )
        return found

    def _without_extras(self, inputs: list[Input]) -> list[Input]:
        """A shell expands `saved/*` to caches and notes too. One that is named alone is wanted."""
        leftovers = {item.path for item in inputs if self._saved.is_leftover(item.path)}
        kept = {item.path.absolute().parent for item in inputs if item.path not in leftovers}
        kept |= {folder.parent for folder in kept if self._saved.splits(folder.parent)}
        extra = {path for path in leftovers if kept.intersection(path.absolute().parents[:2])}
        _notify_left_out(sorted(extra), "as `datasets` would not load it")
        return [item for item in inputs if item.path not in extra]

    def inputs(self, words: list[str]) -> list[Input]:
        inputs = self._without_extras([item for word in words for item in self._named_by(word)])
        _check_each(inputs)
        splits, names = self._splits_in(inputs)
        if len(splits) > 1 and splits.keys() - {None, "train"} and not self._joins_splits:
            others = " and files that name none" if None in splits else ""
            notice(f"the inputs join splits: {names}{others}")
        return inputs
