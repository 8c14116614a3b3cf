"""Writes documents as shards that agree in layout, and counts what the user should know of.

It runs on the main thread, owns the Writer of the shard in hand, and records the folder's progress
after each shard.
"""

import argparse
import collections
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..errors import DataError
from ..writer import Writer
from .content import BadRecord, Content, NeedsFlag, Tokens, notice, size_of
from .encoder import Encoder
from .folder import Folder, Layout
from .masks import plain_name

SKIP_NOTICES_MAX = 20
TOKENS_AT_ONCE = 2**15  # a call of the writer costs as much as thousands of tokens
NO_IDS = np.zeros(0, np.int64)


@dataclass(slots=True)
class Document:
    content: Content
    input: int
    number: int  # its line or row
    digest: str  # of its input's records up to it
    location: str


class LayoutGrew(Exception):
    """A document needs a mask or the like that earlier shards lack, so they are written again."""

    def __init__(self, layout: Layout, location: str) -> None:
        self.layout, self.location = layout, location


def _listed(names: set[str]) -> str:
    return " and ".join(f"`{name}`" for name in sorted(names))


class ShardWriter:
    def __init__(
        self, options: argparse.Namespace, folder: Folder, encoder: Encoder | None, eos: int | None
    ) -> None:
        self._options, self._folder, self._encoder, self._eos = options, folder, encoder, eos
        self._layout = folder.layout
        self._named_masks = set(map(plain_name, options.mask))
        self._counts = collections.Counter(folder.progress.counts)
        self._mask_fields = dict(folder.progress.mask_fields)
        self._waiting: list[Tokens] = []
        self._waiting_size = 0

    def _check_same_masks(self) -> None:
        """Refuses records that lack a mask which others have.

        Labels that mask nothing are no mask, so this is called only once a token has been masked.
        """
        sets = {
            location: set(filter(None, key.split(",")))
            for key, location in self._mask_fields.items()
        }
        for location, names in sets.items():
            for other_location, others in sets.items():
                if names < others:
                    raise DataError(
                        f"{location}: it lacks the mask from {_listed(others - names)} that "
                        f"{other_location} has; to train on such records without it, give "
                        "--allow-unmasked"
                    )

    def _check_mask(self, tokens: Tokens, location: str, hides_some: bool) -> None:
        if self._options.allow_unmasked:
            return
        if self._named_masks and (lacking := self._named_masks - set(tokens.mask_fields)):
            raise DataError(
                f"{location}: it has no ids with the mask {_listed(lacking)} that --mask names; to "
                "train on such records without it, give --allow-unmasked"
            )
        if is_new := (key := ",".join(tokens.mask_fields)) not in self._mask_fields:
            self._mask_fields[key] = location
        if is_new if self._layout.has_mask else hides_some:
            self._check_same_masks()

    def _ends_in_eos(self, tokens: Tokens) -> bool:
        if tokens.ids[-1] == self._eos:
            return True
        # Chat templates often put a line feed after it.
        may_be_chat = tokens.mask is not None and not tokens.mask.all() or tokens.has_markers
        if not (may_be_chat and self._encoder and self._eos in (tail := tokens.ids[-4:].tolist())):
            return False
        return self._encoder.is_blank(tokens.ids[-tail[::-1].index(self._eos) :])

    def _add_eos(self, tokens: Tokens) -> None:
        if self._eos is None or (tokens.is_chat and self._options.eos is None):
            return
        if not self._ends_in_eos(tokens):
            tokens.ids = np.concatenate([tokens.ids, [self._eos]], dtype=np.int64, casting="unsafe")
            if tokens.mask is not None:
                tokens.mask = np.append(tokens.mask, tokens.mask[-1])
            if tokens.positions is not None:
                tokens.positions = np.append(tokens.positions, tokens.positions[-1] + 1)

    def _check_layout(self, tokens: Tokens, location: str, hides_some: bool) -> None:
        needs = {}
        if hides_some and not self._layout.has_mask:
            needs["has_mask"] = True
        if tokens.positions is not None and not self._layout.has_positions:
            needs["has_positions"] = True
        if self._eos is not None and not self._layout.has_turns:
            may_be_chat = hides_some or tokens.has_markers
            if tokens.is_chat or (may_be_chat and (tokens.ids[:-1] == self._eos).any()):
                needs["has_turns"] = True
        if needs:
            raise LayoutGrew(dataclasses.replace(self._layout, **needs), location)

    def _skip(self, problem: BadRecord, location: str) -> None:
        if isinstance(problem, NeedsFlag):
            raise DataError(f"{location}: {problem}")
        if not self._options.skip_bad:
            raise DataError(f"{location}: {problem}. To pass over bad records, give --skip-bad")
        self._counts["skipped"] += 1
        if self._counts["skipped"] <= SKIP_NOTICES_MAX:
            notice(f"skipped {location}: {problem}")

    def _checked(self, document: Document) -> Tokens:
        """Without ids for a bad record that is skipped, so that later ones keep their numbers."""
        tokens = document.content
        if isinstance(tokens, BadRecord):
            self._skip(tokens, document.location)
            return Tokens(NO_IDS)
        assert isinstance(tokens, Tokens)
        if not len(tokens.ids):
            self._counts["empty"] += 1
            return Tokens(NO_IDS)
        hides_some = tokens.mask is not None and not tokens.mask.all()
        self._check_mask(tokens, document.location, hides_some)
        self._add_eos(tokens)
        self._check_layout(tokens, document.location, hides_some)
        if tokens.spells_special:
            self._counts["special_text"] += 1
        if tokens.mask is not None and not tokens.mask.any():
            self._counts["without_labels"] += 1
        return tokens

    def _flush(self, writer: Writer) -> None:
        waiting, self._waiting, self._waiting_size = self._waiting, [], 0
        if not waiting:
            return
        columns = {"lengths": np.array([len(tokens.ids) for tokens in waiting])}
        if self._layout.has_mask:
            masks = [np.ones(len(t.ids), bool) if t.mask is None else t.mask for t in waiting]
            columns["loss_mask"] = np.concatenate(masks)
        if self._layout.has_positions:
            each = [np.arange(len(t.ids)) if t.positions is None else t.positions for t in waiting]
            columns["position_ids"] = np.concatenate(each)
        ids = np.concatenate([tokens.ids for tokens in waiting], dtype=np.int64, casting="unsafe")
        writer.append(ids, **columns)

    def _append(self, writer: Writer, document: Document) -> int:
        self._waiting.append(tokens := self._checked(document))
        self._waiting_size += len(tokens.ids) + 1
        if self._waiting_size >= TOKENS_AT_ONCE:
            self._flush(writer)
        return len(tokens.ids)

    def _open(self) -> Writer:
        return Writer(
            self._folder.next_shard,
            eos=None if self._layout.has_turns else self._eos,
            vocab_size=self._encoder.vocab_size if self._encoder else None,
            tokenizer=self._options.tokenizer,
            tokenizer_hash=self._encoder.table_hash if self._encoder else None,
            replace=True,
        )

    def _write_shard(self, first: Document, rest: Iterator[Document]) -> Document | None:
        """Gives the next shard's first document. It is not empty, since a shard needs a token."""
        with self._open() as writer:
            last, tokens = first, self._append(writer, first)
            while document := next(rest, None):
                if tokens >= self._options.shard_tokens and size_of(document.content):
                    break
                last, tokens = document, tokens + self._append(writer, document)
            if not tokens:
                skipped = self._counts["skipped"]
                why = f", only {skipped:,} bad records" if skipped else ""
                raise DataError(f"the inputs hold no document with a token{why}")
            self._flush(writer)
            written = writer.finish()
        progress = self._folder.progress
        progress.shards += 1
        progress.tokens += written.tokens
        progress.documents += written.documents
        progress.counts, progress.mask_fields = dict(self._counts), dict(self._mask_fields)
        progress.input, progress.number, progress.digest = last.input, last.number, last.digest
        self._folder.record()
        return document

    def write(self, documents: Iterator[Document]) -> None:
        first = next(documents, None)
        while first:
            first = self._write_shard(first, documents)
