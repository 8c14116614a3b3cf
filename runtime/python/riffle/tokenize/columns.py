"""The cells of an Arrow column, as the values that a line of JSON would hold.

So tables and JSONL take one path from here on. The main thread calls it while it reads, and it
keeps nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)


def _is_number(kind: Any) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    )


def is_number_list(kind: Any) -> bool:
    """Also a list view, or a tensor that is stored as a list."""
    kind = getattr(kind, "storage_type", kind)
    return kind.num_fields == 1 and not pa.types.is_struct(kind) and _is_number(kind.field(0).type)


def _without_nulls(value: Any) -> Any:
    """A struct has the keys of all rows, and a chat template would print those that are null."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value


def _value_of(cell: Any) -> Any:
    if isinstance(cell, pa.StringScalar) and cell.is_valid:
        return cell.as_buffer().to_pybytes().decode(errors="surrogateescape")
    return _without_nulls(cell.as_py())


def cells_of(column: Any) -> Callable[[int], Any]:
    """By row. Lists of numbers come as arrays, which is many times as fast."""
    column = getattr(column, "storage", column) if is_number_list(column.type) else column
    is_usual = isinstance(column.type, LISTS) and is_number_list(column.type)
    if not is_usual or column.null_count or column.flatten().null_count:
        return lambda row: _value_of(column[row])
    values = column.flatten().to_numpy(zero_copy_only=False)
    if isinstance(column.type, pa.FixedSizeListType):
        offsets = (np.arange(len(column) + 1) * column.type.list_size).tolist()
    else:
        offsets = (column.offsets.to_numpy() - column.offsets[0].as_py()).tolist()
    return lambda row: values[offsets[row] : offsets[row + 1]]
