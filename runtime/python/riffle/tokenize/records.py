"""Reads the records of one input file. A bad one is handed on, so that the caller may skip it.

A Reader owns the open file, and counts lines or rows for messages and for resuming. The main thread
uses it.
"""

import io
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DataError
from .columns import cells_of, is_number_list
from .content import BadRecord, Content, NeedsFlag, Tokens, check_unicode, size_of
from .fields import Fields
from .inputs import Input

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# A tokenizer takes a hundred times a text's size in memory.
CHARACTERS_MAX = 2**26
ROWS_AT_ONCE = 256
JSON = json.JSONDecoder(strict=False)
UTF16_BOMS = ("\udcff\udcfe", "\udcfe\udcff")


def _attempt(read: Callable[..., Content], *arguments: Any) -> Content:
    try:
        content = read(*arguments)
        if size_of(content) > CHARACTERS_MAX and not isinstance(content, Tokens):
            raise BadRecord(f"it has over {CHARACTERS_MAX:,} characters; cut it into documents")
        return content
    except BadRecord as problem:
        return problem.with_traceback(None)
    except UnicodeDecodeError as problem:
        return BadRecord(f"it is not valid UTF-8: {problem}")


def _check_line(line: str) -> None:
    if len(line) > CHARACTERS_MAX:
        raise BadRecord(f"the line has over {CHARACTERS_MAX:,} characters")
    check_unicode(line)


class Reader:
    """`number` is the line or row at which the last record began, or went wrong, from 1."""

    def __init__(self, source: Input, fields: Fields, split: str) -> None:
        self._source, self._fields, self._split = source, fields, split
        self._file = pa.OSFile(str(source.path))
        self._name = str(source.path)
        self._unit = ": row " if source.format in ("parquet", "arrow") else ":"
        self._share_done = 0.0
        self.number = 0

    @property
    def location(self) -> str:
        return f"{self._name}{self._unit}{self.number}" if self.number else self._name

    def records(self) -> Iterator[Content]:
        """Raises for what is wrong with the file itself, as nobody can tell how much is lost."""
        read = {"jsonl": self._json, "text": self._text}.get(str(self._source.format), self._rows)
        try:
            with self._file:
                yield from read()
        except BadRecord as problem:
            raise DataError(f"{self.location}: {problem}") from None
        except (OSError, EOFError, pa.ArrowException, zstd.ZstdError) as problem:
            kind = self._source.compression or self._source.format
            raise DataError(
                f"{self.location}: cannot be read on as {kind}; it may be cut short or "
                f"misnamed: {problem}"
            ) from None

    @property
    def bytes_done(self) -> int:
        """About how far into the stored file it is."""
        if self._source.format == "parquet":
            return int(self._share_done * self._file.size())
        return int(self._file.tell()) if not self._file.closed else 0

    def _unpacked(self) -> Any:
        if self._source.compression != "zstd":
            return pa.input_stream(self._file, compression=self._source.compression)
        # Large dumps are made with `zstd --long=31`. pyarrow cannot allow so wide a window.
        window = zstd.DecompressionParameter.window_log_max
        return zstd.ZstdFile(self._file, options={window: window.bounds()[1]})

    def _lines(self) -> Iterator[tuple[int, str]]:
        """Of a line that is too long, it gives only enough to tell so."""
        with io.TextIOWrapper(self._unpacked(), "utf-8-sig", "surrogateescape") as text:
            for number in itertools.count(1):
                if not (line := text.readline(CHARACTERS_MAX + 1)):
                    return
                if number == 1 and line.startswith(UTF16_BOMS):  # its later lines would pass
                    self.number = 1
                    check_unicode(line)
                yield number, line
                while len(line) > CHARACTERS_MAX and not line.endswith("\n"):
                    line = text.readline(CHARACTERS_MAX + 1)

    def _object(self, line: str) -> Content:
        _check_line(line)
        try:
            # Joining files leaves their BOMs inside.
            record = JSON.decode(line.removeprefix("\ufeff"))
        except (ValueError, RecursionError) as problem:
            reason = getattr(problem, "msg", "it is too deep or too long")
            raise BadRecord(f"not JSON ({reason}); each line must be one object") from None
        if not isinstance(record, dict):
            raise BadRecord('each line must be one object, as in {"text": "..."}')
        return self._fields.read(record, self._fields.choose(tuple(record)))

    def _json(self) -> Iterator[Content]:
        for number, line in self._lines():
            self.number = number
            if not line.isspace():
                yield _attempt(self._object, line)

    def _joined(self, lines: Iterator[tuple[int, str]]) -> Content:
        text = io.StringIO(newline="")
        for number, line in lines:
            if not text.tell():
                self.number = number
            try:
                _check_line(line)
            except BadRecord:
                self.number = number
                raise
            if text.write(line) and text.tell() > CHARACTERS_MAX:
                raise (BadRecord if self._split == "paragraph" else NeedsFlag)(
                    f"the document has over {CHARACTERS_MAX:,} characters; give --split "
                    "paragraph or --split line"
                )
        is_cut = self._split in ("paragraph", "line")
        return text.getvalue().rstrip("\n") if is_cut else text.getvalue()

    def _text(self) -> Iterator[Content]:
        if self._split == "line":
            for number, line in self._lines():
                self.number = number
                yield "" if line.isspace() else _attempt(self._joined, [(number, line)])
        elif self._split == "paragraph":
            for is_blank, lines in itertools.groupby(self._lines(), lambda line: line[1].isspace()):
                if not is_blank:
                    yield _attempt(self._joined, lines)
        else:
            self.number = 1
            yield _attempt(self._joined, self._lines())

    def _columns(self, schema: Any) -> list[str]:
        number_lists = {field.name for field in schema if is_number_list(field.type)}
        return self._fields.columns(self._fields.choose(tuple(schema.names)), number_lists)

    def _batches(self) -> Iterator[tuple[Any, Any]]:
        """Each with the whole table's schema."""
        if self._source.format == "parquet":
            table = pq.ParquetFile(self._file, buffer_size=2**20)
            schema = table.schema_arrow
            for batch in table.iter_batches(ROWS_AT_ONCE, columns=self._columns(schema)):
                self._share_done = self.number / table.metadata.num_rows
                yield schema, batch
            return
        is_stream = self._file.read(6) != b"ARROW1"  # as Hugging Face's `datasets` writes it
        self._file.seek(0)
        table = pa.ipc.open_stream(self._file) if is_stream else pa.ipc.open_file(self._file)
        for batch in table if is_stream else map(table.get_batch, range(table.num_record_batches)):
            yield table.schema, batch

    def _batch_as_record(self, batch: Any, field: str) -> dict[str, Any]:
        if self._split != "batch":
            raise BadRecord(
                f"`{field}` has one id a row; if each record batch is a document, give "
                "--split batch"
            )
        return {
            name: column.to_pylist() if column.null_count else column.to_numpy(zero_copy_only=False)
            for name, column in zip(batch.schema.names, batch.columns, strict=True)
        }

    def _rows(self) -> Iterator[Content]:
        for schema, batch in self._batches():
            choice = self._fields.choose(tuple(schema.names))
            if self._source.format == "arrow" and pa.types.is_integer(batch[choice.taken[0]].type):
                record = self._batch_as_record(batch, choice.taken[0])
                self._unit, self.number = ": batch ", self.number + 1
                yield _attempt(self._fields.read, record, choice)
                continue
            cells = {name: cells_of(batch[name]) for name in self._columns(schema)}

            def read(row: int) -> Content:
                record = {name: cell(row) for name, cell in cells.items()}  # noqa: B023
                return self._fields.read(record, choice)  # noqa: B023

            for row in range(batch.num_rows):
                self.number += 1
                yield _attempt(read, row)
