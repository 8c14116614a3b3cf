"""From a sample to where its tokens lie in the files, and back.

These are the bodies of Loader.show and Loader.locate, and the classes of riffle_trace.h. They run
on the caller's thread. Results are copies, which outlive the loader.
"""

import ctypes
from collections.abc import Iterator
from ctypes import POINTER, byref
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from ._library import c_count, c_text, lib
from ._structs import (
    Flag,
    Int32,
    Int64,
    Int64Array,
    Size,
    Sized,
    Text,
    UInt32,
    UInt64,
    copy_out,
    new_struct,
    struct_of,
)
from .errors import UsageError
from .tokenizer import load_tokenizer

if TYPE_CHECKING:
    from ._handle import Handle


@dataclass(frozen=True)
class Piece:
    """A run of a sample's tokens from one file and one document."""

    file: Annotated[str | None, ctypes.c_char_p]  # None for an added bos or eos
    document: Int64  # in the source; -1 if it stores no bounds
    token: UInt64  # the first one's number in the source,
    file_token: UInt64  # in the file,
    document_token: UInt64  # and in the document
    column: UInt32
    count: UInt32
    excluded: Flag  # all of it, by the source's `exclude` list


@dataclass(frozen=True)
class Sample:
    sample: UInt64
    epoch: UInt64
    source: Text
    skipped: Flag
    seq_len: Int32
    input_ids: Int64Array
    labels: Int64Array
    position_ids: Int64Array
    piece_count: Size
    pieces: Annotated[list[Piece], POINTER(POINTER(struct_of(Piece)))]

    def text(self, tokenizer: Any = None) -> str:
        """Its inputs as text, without padding or excluded tokens.

        `tokenizer` is a Hugging Face tokenizer, or the name, folder or file of one. By default it
        is the one that riffle.tokenize left beside the shards.
        """
        if tokenizer is None:
            files = [Path(piece.file) for piece in self.pieces if piece.file]
            tokenizer = files[0].with_name("tokenizer.json") if files else None
            if not tokenizer or not tokenizer.is_file():
                raise UsageError("there is no tokenizer.json beside the tokens; give a tokenizer")
        if isinstance(tokenizer, str | Path):
            tokenizer = load_tokenizer(str(tokenizer))
        if hasattr(tokenizer, "compile"):  # since tokenizers 1.0, only a compiled one decodes
            tokenizer = tokenizer.compile()
        end = max((piece.column + piece.count for piece in self.pieces), default=0)
        is_text = np.arange(self.seq_len) < end
        for piece in self.pieces:
            is_text[piece.column : piece.column + piece.count] &= not piece.excluded
        return str(tokenizer.decode(self.input_ids[is_text].tolist(), skip_special_tokens=False))


@dataclass
class Query(Sized):
    source: Text
    token: Int64
    document: Int64
    end: UInt64


@dataclass(frozen=True)
class Hit:
    sample: UInt64
    epoch: UInt64
    column: UInt32  # of the first wanted token in it
    skipped: Flag


@dataclass(frozen=True)
class Hits:
    count: Size
    items: Annotated[list[Hit], POINTER(struct_of(Hit))]
    complete: Flag  # false if a limit other than `end` stopped the search
    # For each item, how many of the wanted tokens in it are excluded.
    excluded: Annotated[list[int], POINTER(ctypes.c_uint64)]
    held_out: Flag  # the source's `holdout` keeps it, or some of it, from training

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.items)

    def __len__(self) -> int:
        return self.count


def show(handle: "Handle", number: int) -> Sample:
    made = POINTER(struct_of(Sample))()
    handle.call(lib.riffle_show, c_count("sample", number), byref(made))
    try:
        struct = made.contents
        arrays = {
            name: np.ctypeslib.as_array(getattr(struct, name), (struct.seq_len,)).copy()
            for name in ("input_ids", "labels", "position_ids")
        }
        pieces = [copy_out(Piece, piece.contents) for piece in struct.pieces[: struct.piece_count]]
        return copy_out(Sample, struct, pieces=pieces, **arrays)
    finally:
        lib.riffle_sample_free(made)


def locate(
    handle: "Handle", source: str, token: int | None, document: int | None, end: int | None
) -> Hits:
    query = new_struct(
        Query,
        source=c_text(source),
        token=-1 if token is None else c_count("token", token),
        document=-1 if document is None else c_count("document", document),
        end=c_count("end", end or 0),
    )
    made = POINTER(struct_of(Hits))()
    handle.call(lib.riffle_locate, byref(query), byref(made))
    try:
        struct = made.contents
        items = [copy_out(Hit, hit) for hit in struct.items[: struct.count]]
        return copy_out(Hits, struct, items=items, excluded=struct.excluded[: struct.count])
    finally:
        lib.riffle_hits_free(made)
