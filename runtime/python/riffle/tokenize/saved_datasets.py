"""Folders of Hugging Face's `datasets`, which keeps caches beside the rows once they are used.

Reading those caches would repeat documents, so this tells them from the real files. The main thread
uses it while it lists the inputs.
"""

import functools
import os
import re
from pathlib import Path
from typing import Any

from ..errors import DataError, FileError
from .json_files import read_object

STATE, SPLITS, INFO = "state.json", "dataset_dict.json", "dataset_info.json"
CACHE = re.compile(r"cache-.*\.arrow|tmp\w{8}")


def _read(file: Path) -> dict[str, Any]:
    return read_object(file, DataError, "save the data set again")


class SavedDatasets:
    """Reads each folder's description once."""

    def __init__(self) -> None:
        self.data_files = functools.cache(self._data_files)
        self.splits = functools.cache(self._splits)

    @staticmethod
    def _data_files(folder: Path) -> dict[str, int] | None:
        """The names that `load_from_disk` would read, with their order, if it would read any."""
        if not os.path.lexists(state := folder / STATE):
            return None
        if not any(name == INFO or name.endswith(".arrow") for name in os.listdir(folder)):
            return None  # another program's
        if "_data_files" not in (content := _read(state)):
            return None
        if content.get("_indices_data_files") or content.get("_indices_files"):
            raise DataError(f"{state}: its rows go through an index; save it again with `datasets`")
        try:
            names = [str(entry["filename"]) for entry in content["_data_files"]]
        except (KeyError, TypeError):
            raise DataError(f"{state}: `_data_files` is damaged; save the data set again") from None
        return {name: number for number, name in enumerate(names)}

    @staticmethod
    def _splits(folder: Path) -> list[str] | None:
        """The folders of a saved `DatasetDict`."""
        if not os.path.lexists(file := folder / SPLITS):
            return None
        if not isinstance(splits := _read(file).get("splits"), list):
            raise DataError(f"{file}: it lists no splits; save the data set again")
        return list(map(str, splits))

    def check_whole(self, folder: Path) -> None:
        files = self.data_files(folder)
        for name in (self.splits(folder) or []) if files is None else files:
            if not (folder / name).exists():
                raise FileError(
                    f"{folder / name} is missing, though {SPLITS if files is None else STATE} "
                    "lists it; copy or save the data set again"
                )

    def is_own_leftover(self, path: Path) -> bool:
        """Whether `datasets` wrote this file, but would not read rows from it."""
        if (files := self.data_files(path.parent)) is not None:
            is_own = path.name in (STATE, INFO) or path.suffix == ".arrow"
            return path.name not in files and (is_own or bool(CACHE.fullmatch(path.name)))
        if path.name == SPLITS:
            return True
        # The cache of `load_dataset` has no state.json.
        is_note = path.name == INFO or CACHE.fullmatch(path.name)
        return bool(is_note) and os.path.lexists(path.parent / INFO)

    def is_leftover(self, path: Path) -> bool:
        """Also true of what else lies in a saved folder, such as an export or an old split."""
        folder = Path(os.path.abspath(path.parent))
        if (splits := self.splits(folder.parent)) and folder.name not in splits:
            return True
        if (files := self.data_files(folder)) is not None:
            return path.name not in files
        is_inside = self.splits(folder) or self.data_files(folder.parent)
        return bool(is_inside) or self.is_own_leftover(path)

    def split_of(self, path: Path) -> str | None:
        return path.parent.name if self.splits(path.parent.parent) else None

    def in_saved_order(self, paths: list[Path]) -> list[Path]:
        """Puts the files of each saved folder in the order of its state.json."""
        first: dict[Path, int] = {}

        def sort_key(numbered: tuple[int, Path]) -> tuple[int, int]:
            number, path = numbered
            if (files := self.data_files(path.parent)) is None or path.name not in files:
                return number, 0
            return first.setdefault(path.parent, number), files[path.name]

        return [path for _, path in sorted(enumerate(paths), key=sort_key)]
