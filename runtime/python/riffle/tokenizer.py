"""Finds a Hugging Face tokenizer, by a model's name, a folder or a tokenizer.json, and runs it.

This is the only module that calls `tokenizers`. Its API changed with version 1.0, and users have
both: pip picks the new one, and `transformers` asks for the old.

Several threads may encode at once. It keeps the last few tokenizers that `load_tokenizer` has read.
"""

import functools
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import UsageError


def find_file(name: str, wanted: str) -> Path | None:
    """One of a tokenizer's files. A broken link is found too, so that reading it fails."""
    if Path(name).is_file():
        found = Path(name) if wanted == "tokenizer.json" else Path(name).parent / wanted
    elif Path(name).is_dir():
        found = Path(name, wanted)
    else:
        import huggingface_hub

        try:
            found = Path(huggingface_hub.hf_hub_download(name, wanted))
        except huggingface_hub.errors.EntryNotFoundError:  # or not in the cache, when offline
            return None
        except (OSError, ValueError) as problem:
            raise UsageError(
                f"tokenizer `{name}`: no such file or folder, and no model: {problem}"
            ) from None
    return found if os.path.lexists(found) else None


def find_definition(name: str) -> Path:
    if not (file := find_file(name, "tokenizer.json")):
        raise UsageError(
            f"tokenizer `{name}` has no tokenizer.json, or the hub cannot be reached. To make "
            "one, use transformers: AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)"
        )
    return file


def read_definition(file: Path) -> dict[str, Any]:
    try:
        definition = json.loads(file.read_bytes())
        if not isinstance(definition["model"]["vocab"], dict | list):
            raise TypeError
    except (ValueError, KeyError, TypeError):
        raise UsageError(
            f"{file}: not a Hugging Face tokenizer.json: it is no JSON object with a model"
        ) from None
    # A model's file may set these, and documents would lose their ends.
    return dict(definition, truncation=None, padding=None)


def limit_threads(count: int) -> None:
    import tokenizers

    if hasattr(tokenizers, "set_max_threads"):
        tokenizers.set_max_threads(count)
    else:
        os.environ["RAYON_NUM_THREADS"] = str(count)  # read when it first works


class Tokenizer:
    """`definition` is the content of a tokenizer.json, and `file` names it in errors."""

    def __init__(self, definition: dict[str, Any], file: Path) -> None:
        import tokenizers

        self._is_compiled = hasattr(tokenizers.Tokenizer, "compile")
        if not self._is_compiled and definition.get("version") == "2.0":
            raise UsageError(
                f"{file} was saved by tokenizers 1.0 or newer, and {tokenizers.__version__} "
                "cannot read it; pip install -U tokenizers"
            )
        try:
            parsed = tokenizers.Tokenizer.from_str(json.dumps(definition))
            self._tokenizer = parsed.compile() if self._is_compiled else parsed
        except Exception as problem:  # it raises no narrower kind
            raise UsageError(f"{file}: not a Hugging Face tokenizer.json: {problem}") from None

    def vocabulary(self) -> dict[str, int]:
        """With the added tokens."""
        return dict(self._tokenizer.get_vocab())

    def encode(self, texts: list[str]) -> list[NDArray[Any]]:
        """Adds no token. Other threads run meanwhile."""
        if self._is_compiled:
            encoded = self._tokenizer.encode_batch(texts, add_special_tokens=False)
            return [np.from_dlpack(encoding.ids_dlpack) for encoding in encoded]
        encoded = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [np.array(encoding.ids, np.int64) for encoding in encoded]

    def decode(self, ids: list[int], skip_special_tokens: bool = False) -> str:
        return str(self._tokenizer.decode(ids, skip_special_tokens=skip_special_tokens))


@functools.lru_cache(maxsize=4)
def _parse(file: Path, _version: int) -> Tokenizer:
    return Tokenizer(read_definition(file), file)


def load_tokenizer(name: str) -> Tokenizer:
    file = find_definition(name)
    return _parse(file.resolve(), file.stat().st_mtime_ns)
