"""A dataset's attributes in JSON, so that each comes back as the type that it had."""

import datetime
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from repro.errors import InputError

_TYPE = "__type__"
_FROM: dict[str, Callable[..., object]] = {
    "tuple": lambda *items: items,
    "dict": lambda *pairs: dict(pairs),
    "complex": complex,
    "path": Path,
    "date": datetime.date.fromisoformat,
    "datetime": datetime.datetime.fromisoformat,
    "array": lambda items, dtype, shape: np.array(items, dtype).reshape(shape)[()],
}


def _tagged(kind: str, *parts: object) -> dict[str, object]:
    return {_TYPE: kind, "parts": list(map(encoded, parts))}


def encoded(value: object) -> object:
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        dtype = array.dtype.name if array.dtype.isbuiltin == 2 else array.dtype.str
        if np.ma.is_masked(value) or array.dtype.names:
            raise InputError(
                f"The attribute {value!r} cannot be stored. Make it an array of the result."
            )
        items = array.astype(np.int64) if array.dtype.kind in "mM" else array
        return _tagged("array", items.ravel().tolist(), dtype, list(array.shape))
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return list(map(encoded, value))
        case Mapping() if _TYPE not in value and all(isinstance(key, str) for key in value):
            return {key: encoded(item) for key, item in value.items()}
        case Mapping():
            return _tagged("dict", *value.items())
        case tuple():
            return _tagged("tuple", *value)
        case complex():
            return _tagged("complex", value.real, value.imag)
        case PurePath():
            return _tagged("path", str(value))
        case datetime.date():
            return _tagged("datetime" if hasattr(value, "hour") else "date", value.isoformat())
    raise InputError(
        f"The attribute {value!r} cannot be stored, since results hold no pickles. Make it a "
        "number, a text, an array, or a list or dict of such."
    )


def decoded(value: Any) -> Any:  # noqa: ANN401, any JSON
    if isinstance(value, list):
        return list(map(decoded, value))
    if not isinstance(value, dict):
        return value
    if _TYPE in value:
        import ml_dtypes  # noqa: F401, it teaches NumPy the name bfloat16

        return _FROM[value[_TYPE]](*decoded(value["parts"]))
    return {key: decoded(item) for key, item in value.items()}
