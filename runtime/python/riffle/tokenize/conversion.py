"""Turns records into shards, in their order.

The main thread reads the inputs and writes the shards, while a pool of two threads encodes the
batches between. A Conversion owns the encoder and the output folder.
"""

import argparse
import collections
import contextlib
import copy
import hashlib
import json
import sys
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from tqdm import tqdm

from ..errors import DataError, UsageError
from .content import BadRecord, Chat, Content, Tokens, bytes_of, notice, size_of
from .encoder import Encoder
from .fields import Fields
from .folder import Folder, Layout, Progress
from .inputs import Listing
from .records import Reader
from .shards import Document, LayoutGrew, ShardWriter

# Enough to keep many cores busy. Three such batches are in memory.
BATCH_CHARACTERS, BATCH_RECORDS = 2**21, 2**14

NOTICES = {
    "skipped": "bad records that were skipped, and are empty documents: {:,}",
    "special_text": (
        "documents that spell a special token, which stayed text: {:,}. If they are meant as "
        "tokens, as in rendered chats, tokenize again with --allow-special"
    ),
    "without_labels": "documents whose mask leaves no label, such as chats with no answer: {:,}",
}


def _eos_id(options: argparse.Namespace, encoder: Encoder | None) -> int | None:
    eos = encoder.default_eos() if options.eos is None and encoder else options.eos
    if eos is None and encoder:
        raise UsageError(f"tokenizer `{options.tokenizer}` names no end of a document; give --eos")
    if eos is None or str(eos).lower() == "none":
        return None
    if str(eos).isdecimal():
        return int(eos)
    if not encoder or eos not in encoder.vocabulary:
        raise UsageError(f"--eos: `{eos}` is neither an id nor a token of --tokenizer")
    return encoder.vocabulary[str(eos)]


class Conversion:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._fields = options, Fields(options)
        inputs = Listing(options).inputs(options.inputs)
        self._encoder = encoder = Encoder(options) if options.tokenizer else None
        self._eos = _eos_id(options, encoder)
        self._id_limit = encoder.vocab_size if encoder else 2**31
        if self._eos is not None and self._eos >= self._id_limit:
            raise UsageError(f"--eos: {self._eos} is no id; the last is {self._id_limit - 1}")
        # --skip-bad and --allow-unmasked change no record that passed, so a resume may add them.
        options_that_must_match = {
            "--tokenizer": encoder and encoder.definition_hash,
            "--chat-template": encoder and encoder.template_hash,
            "--eos": [self._eos, options.eos is not None],  # chats get it only if it is given
            "--field": options.field,
            "--split": options.split,
            "--mask": sorted(options.mask),
            "--ignore": sorted(options.ignore),
            "--shifted": options.shifted,
            "--allow-special": options.allow_special,
        }
        self._folder = Folder(options.output, inputs, options_that_must_match, options.append)

    def _documents_in(self, index: int, written: Progress, bar: Any) -> Iterator[Document]:
        """The documents of one input that no shard holds yet."""
        source, last_written = (
            self._folder.inputs[index],
            written.number if index == written.input else 0,
        )
        reader, digest = Reader(source, self._fields, self._options.split), hashlib.sha256()
        start, size = bar.n, 0
        for content in reader.records():
            if (size := size + 1 + len(stored := bytes_of(content))) > 2**16:
                size = 0
                bar.update(start + reader.bytes_done - bar.n)
            digest.update(b"%d:" % len(stored))
            digest.update(stored)
            if not last_written:
                yield Document(content, index, reader.number, digest.hexdigest(), reader.location)
            elif reader.number >= last_written:
                if reader.number > last_written or digest.hexdigest() != written.digest:
                    break
                last_written = 0
        if last_written:
            raise DataError(
                f"{source.path}: the part that is already tokenized has changed; "
                + self._folder.way_out
            )
        bar.update(start + source.path.stat().st_size - bar.n)

    def _batches(self, bar: Any) -> Iterator[list[Document]]:
        batch, size = [], 0
        written = copy.copy(self._folder.progress)
        for index in range(written.input, len(self._folder.inputs)):
            for document in self._documents_in(index, written, bar):
                batch.append(document)
                size += size_of(document.content)
                if size >= BATCH_CHARACTERS or len(batch) == BATCH_RECORDS:
                    yield batch
                    batch, size = [], 0
        yield batch

    def _with_ids_checked(self, content: Content) -> Content:
        if isinstance(content, Tokens) and len(content.ids):
            for id_ in int(content.ids.min()), int(content.ids.max()):
                if not 0 <= id_ < self._id_limit:
                    return BadRecord(f"{id_} is no id; they run from 0 to {self._id_limit - 1}")
        return content

    def _encode(self, batch: list[Document]) -> list[Document]:
        contents = [self._with_ids_checked(document.content) for document in batch]
        if self._encoder:
            contents = self._encoder.encode(contents)
        for document, content in zip(batch, contents, strict=True):
            if not isinstance(content, Tokens | BadRecord):
                what = "a chat" if isinstance(content, Chat) else "text"
                raise UsageError(f"{document.location}: it holds {what}; give --tokenizer")
            document.content = content
        return batch

    def _encoded(self, bar: Any) -> Generator[Document, None, None]:
        with ThreadPoolExecutor(2) as pool:
            pending: collections.deque[Future[list[Document]]] = collections.deque()
            for number, batch in enumerate(self._batches(bar)):
                pending.append(pool.submit(self._encode, batch))
                # The first batch mostly settles the layout, so nothing else is begun before it.
                if len(pending) > 2 or not number:
                    yield from pending.popleft().result()
            for future in pending:
                yield from future.result()

    def _write_rest(self, bar: Any) -> None:
        written = self._folder.inputs[: self._folder.progress.input]
        bar.n = bar.last_print_n = bar.initial = sum(item.path.stat().st_size for item in written)
        with contextlib.closing(self._encoded(bar)) as documents:
            ShardWriter(self._options, self._folder, self._encoder, self._eos).write(documents)

    def _write_shards(self) -> None:
        total = sum(item.path.stat().st_size for item in self._folder.inputs)
        # A log file gets a line now and then, where a terminal gets a moving bar.
        pause = 0.1 if sys.stderr.isatty() else 30
        shown = {"mininterval": pause, "maxinterval": pause}
        with tqdm(total=total, unit="B", unit_scale=True, **shown) as bar:
            while True:
                try:
                    return self._write_rest(bar)
                except LayoutGrew as grown:
                    if self._folder.published.shards:
                        raise DataError(
                            f"{grown.location}: it has a mask, position ids or turns, which the "
                            f"shards of {self._options.output} lack; name a new folder for it"
                        ) from None
                    if self._folder.progress.shards:
                        notice(
                            f"{grown.location} is the first with a mask, position ids or turns, "
                            "which all shards must agree on; writing the earlier ones again"
                        )
                    self._folder.begin_again(grown.layout)

    def _convert(self) -> None:
        folder = self._folder
        if self._options.allow_unmasked and not folder.progress.shards + folder.published.shards:
            folder.layout = Layout(has_mask=True)  # spares writing shards twice
        if not folder.progress.is_done:
            self._write_shards()
        progress = folder.progress
        if not progress.shards:
            raise DataError("the inputs hold no document")
        unused = ("empty", "skipped", "without_labels")
        if sum(progress.counts.get(key, 0) for key in unused) == progress.documents:
            folder.begin_again(folder.layout if folder.published.shards else Layout())
            raise DataError(
                "the masks leave no token to train on; in chats, only messages with the role "
                "`assistant` are labels"
            )

    def run(self) -> dict[str, Any]:
        """Gives the totals. Counts of unusual documents are there only if there were some."""
        with self._folder.locked():
            if self._folder.inputs:  # an append may find none that is new
                self._convert()
            definition = self._encoder and self._encoder.definition
            self._folder.publish(json.dumps(definition, ensure_ascii=False) if definition else None)
        progress, published = self._folder.progress, self._folder.published
        for key, text in NOTICES.items():
            if key in progress.counts:
                notice(text.format(progress.counts[key]))
        added = {key: getattr(progress, key) for key in ("tokens", "documents", "shards")}
        totals = {key: count + getattr(published, key) for key, count in added.items()}
        if self._options.append:
            totals |= {f"new_{key}": count for key, count in added.items()}
        return totals | {"eos": self._eos} | dict(sorted(progress.counts.items()))

    def source(self) -> dict[str, Any]:
        """The entry for a job's `sources`."""
        source: dict[str, Any] = {"path": str(self._options.output)}
        if self._options.append:
            source["grows"] = True
        layout = self._folder.layout
        if layout.has_positions:  # the records are packed already
            return source | {"packing": "rows"}
        if layout.has_mask or layout.has_turns:  # an answer should stay with its prompt
            return source | {"packing": "best_fit"}
        return source | {"eos": self._eos}
