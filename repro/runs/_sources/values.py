"""A digest of Python's values, functions included, that is the same in every process."""

import dataclasses
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType

import numpy as np

from repro.runs._config import Config
from repro.runs._sources import contents

_PLAIN = type(None), bool, int, float, complex, str, bytes, range, PurePath, np.dtype


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)


def _has_no_file(definition: Callable) -> bool:
    """Whether it was written in a notebook, so that no file's digest covers it."""
    if isinstance(definition, FunctionType):
        return "__file__" not in definition.__globals__
    return definition.__module__ == "__main__"


def _of_function(function: FunctionType, with_code: bool) -> Iterator[object]:
    yield from (function.__qualname__, function.__defaults__, function.__kwdefaults__)
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it is not bound yet
            yield cell.cell_contents
    if with_code and _has_no_file(function):
        used = sorted(_names_in(function.__code__) & function.__globals__.keys())
        yield from (function.__code__, {name: function.__globals__[name] for name in used})


def _parts(value: object, with_code: bool) -> list[object]:
    """What a value consists of."""
    match value:
        case Config():
            return [value.stored()]
        case FunctionType():
            return list(_of_function(value, with_code))
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names]
        case MethodType():
            return [value.__func__, value.__self__]
        case partial():
            return [value.func, value.args, value.keywords]
        case ModuleType():
            file = Path(getattr(value, "__file__", None) or "")
            return [value.__name__, None if contents.is_installed(file) else contents.of_file(file)]
        case type():
            own = (v for v in vars(value).values() if isinstance(v, (FunctionType, *_PLAIN)))
            return [value.__qualname__, *(own if with_code and _has_no_file(value) else ())]
        case Mapping():
            return list(value.items())
        case list() | tuple():
            return list(value)
        case set() | frozenset():
            return [*sorted(map(digest, value))]
        case np.ndarray() | np.generic() if not np.ma.isMaskedArray(value):
            return [
                value.shape,
                value.dtype,
                value.tolist() if value.dtype == object else value.tobytes(),
            ]
    if hasattr(value, "__wrapped__"):  # as by jax.jit or functools.cache
        return [inspect.unwrap(value)]  # type: ignore[arg-type]
    if hasattr(value, "addressable_data"):  # an array of JAX, or its keys
        import jax

        is_key = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)  # type: ignore[attr-defined]
        return [np.asarray(jax.random.key_data(value) if is_key else value)]  # type: ignore[arg-type]
    if dataclasses.is_dataclass(value):
        return [type(value), *(vars(value).get(each.name) for each in dataclasses.fields(value))]
    try:
        reduced = value.__reduce_ex__(4)
    except (TypeError, ValueError, RuntimeError, pickle.PicklingError):  # a lock, or an open file
        return [type(value)]
    return [list(each) if isinstance(each, Iterator) else each for each in reduced]


def digest(
    value: object, is_ignored: Callable[[object], bool] = lambda _: False, *, with_code: bool = True
) -> str:
    """A function counts by its name and the values bound to it, and in a notebook by its code."""
    hashed, pending = hashlib.sha256(), [value]
    visited: dict[int, tuple[int, object]] = {}  # it keeps them alive, or an id could recur
    while pending:
        if is_ignored(item := pending.pop()):
            continue
        if isinstance(item, _PLAIN):
            hashed.update(item if isinstance(item, bytes) else f"{item!r},".encode())
        elif id(item) in visited and not isinstance(item, tuple):
            hashed.update(f"@{visited[id(item)][0]},".encode())
        else:
            if not isinstance(item, tuple):
                visited[id(item)] = len(visited), item
            pending += (parts := _parts(item, with_code))
            hashed.update(f"({len(parts)}".encode())
    return hashed.hexdigest()[:16]


def definition(function: Callable) -> CodeType | None:
    """The code behind any partial application or decorator."""
    while isinstance(function := inspect.unwrap(function), partial):
        function = function.func
    return getattr(function, "__code__", None)
