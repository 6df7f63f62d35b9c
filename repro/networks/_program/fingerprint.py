"""Digests of a traced program: of all that it does, and of its constants alone."""

import hashlib
import re
from collections.abc import Iterator

import jax
import numpy as np

from repro.networks._program import walk

# Names, and places in the source, change no result.
_COSMETIC = "name", "debug_info", "ctx_mesh"


def is_key(array: object) -> bool:
    return jax.dtypes.issubdtype(getattr(array, "dtype", float), jax.dtypes.prng_key)


def plain(array: object) -> np.ndarray:
    """In NumPy, with a random key as its bits."""
    return np.asarray(jax.random.key_data(array) if is_key(array) else array)  # type: ignore[arg-type]


def _settings(equation: walk.JaxprEqn) -> Iterator[str | np.ndarray]:
    for name, setting in sorted(equation.params.items()):
        is_opaque = callable(setting) or hasattr(setting, "call_wrapped")
        if name not in _COSMETIC and not is_opaque and "{ lambda" not in (text := repr(setting)):
            yield f"{name}={re.sub(' at 0x[0-9a-f]+', '', text)}"
    for called in walk.inner(equation):
        yield from ("(", *_pieces(called), ")")


def _pieces(program: walk.ClosedJaxpr) -> Iterator[str | np.ndarray]:
    given = [*program.jaxpr.constvars, *program.jaxpr.invars]
    numbers = {variable: index for index, variable in enumerate(given)}

    def operand(atom: walk.Var | walk.Literal) -> str | np.ndarray:
        return plain(atom.val) if isinstance(atom, walk.Literal) else f"%{numbers[atom]}"

    yield from map(plain, program.consts)
    for equation in program.eqns:
        yield equation.primitive.name
        yield from map(operand, equation.invars)
        yield from _settings(equation)
        for result in equation.outvars:
            numbers[result] = len(numbers)
            yield str(result.aval)
    yield from map(operand, program.jaxpr.outvars)


def of_pieces(pieces: list[str | np.ndarray]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        is_text = isinstance(piece, str)
        digest.update(piece.encode() if is_text else np.ascontiguousarray(piece).tobytes())  # type: ignore[union-attr]
        digest.update(b";" if is_text else repr(np.shape(piece)).encode())
    return digest.hexdigest()[:16]


def of_operation(equation: walk.JaxprEqn) -> str:
    """Without its operands. A custom derivative is known by where its function is defined."""
    places = [str(each.jaxpr.debug_info.func_src_info) for each in walk.inner(equation)]
    return of_pieces([equation.primitive.name, *_settings(equation), *places])


def whole(program: walk.ClosedJaxpr) -> str:
    """It can differ between two versions of JAX, or of any library that the program calls."""
    return of_pieces(list(_pieces(walk.pruned(program)[0])))


def constants(program: walk.ClosedJaxpr) -> str:
    """The distinct numbers in it, such as rates and thresholds, which outlast a new version."""
    arrays = [each for each in _pieces(walk.pruned(program)[0]) if not isinstance(each, str)]
    with np.errstate(over="ignore"):
        sizes = np.unique(
            np.concatenate([[0], *(abs(a).astype(np.float32).ravel() for a in arrays)])
        )
    # Libraries use small whole numbers and the limits of types in ways of their own.
    return of_pieces([sizes[~np.isin(sizes, [0, 1, 2, 2**31]) & (sizes < 1e38)]])
