"""C structs from dataclasses, so that each field is declared once.

Each field's annotation carries its C type. The only state is a cache of the struct types, and any
thread may use it.
"""

import ctypes
import dataclasses
import functools
import os
from typing import Annotated, Any, TypeVar, get_args

import numpy as np
from numpy.typing import NDArray

Int32 = Annotated[int, ctypes.c_int32]
Int64 = Annotated[int, ctypes.c_int64]
UInt32 = Annotated[int, ctypes.c_uint32]
UInt64 = Annotated[int, ctypes.c_uint64]
Flag = Annotated[bool, ctypes.c_int32]
Double = Annotated[float, ctypes.c_double]
Address = Annotated[int, ctypes.c_void_p]
Size = Annotated[int, ctypes.c_size_t]
Int32Array = Annotated[NDArray[np.int32], ctypes.POINTER(ctypes.c_int32)]
Int64Array = Annotated[NDArray[np.int64], ctypes.POINTER(ctypes.c_int64)]
Text = Annotated[str, ctypes.c_char_p]

T = TypeVar("T")


class Sized:
    """Marks a dataclass whose struct begins with its own size."""


@functools.cache
def struct_of(kind: Any) -> Any:
    fields = [(field.name, get_args(field.type)[1]) for field in dataclasses.fields(kind)]
    if issubclass(kind, Sized):
        fields.insert(0, ("size", ctypes.c_size_t))
    return type(kind.__name__, (ctypes.Structure,), {"_fields_": fields})


def new_struct(kind: Any, **values: Any) -> Any:
    struct = struct_of(kind)
    if issubclass(kind, Sized):
        values["size"] = ctypes.sizeof(struct)
    return struct(**values)


def copy_out(kind: type[T], struct: Any, **converted: Any) -> T:
    """The dataclass, which no longer needs the library's memory."""
    for field in dataclasses.fields(kind):  # type: ignore[arg-type]
        value = converted.get(field.name, getattr(struct, field.name))
        if isinstance(value, bytes):
            value = os.fsdecode(value)
        elif isinstance(value, ctypes.Array):
            value = tuple(value)
        converted[field.name] = bool(value) if field.type is Flag else value
    return kind(**converted)
