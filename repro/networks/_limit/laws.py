"""The law of each variable, from the program of the network's `init`.

The random bits are replaced by the nodes of a quadrature, so the moments are not sampled.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np

from repro._core.types import Floats
from repro.networks._limit.operations import ELEMENTWISE, is_uniform
from repro.networks._model import Model
from repro.networks._program import fingerprint, walk

_NODES = 2**16
_SAME_ENTRIES = "reshape", "squeeze", "broadcast_in_dim", "copy", "copy_p", "transpose", "rev"


class Law(NamedTuple):
    """That of an array's entries, which are independent."""

    mean: float
    variance: float
    kurtosis: float = 0.0  # in excess of a normal law's
    key: str = ""  # that they were drawn from


class _Draws(NamedTuple):
    """An array whose entries are one function of their own random bits."""

    key: str
    samples: Any
    arrangement: str = ""


class _Unknown(NamedTuple):
    key: str = ""
    is_orthogonalised: bool = False


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """On (0, 1). The nodes crowd at the ends, where a normal law has its tails."""
    angles = np.pi * (np.arange(_NODES) + 0.5) / _NODES
    return np.sin(angles / 2) ** 2, np.sin(angles) / np.sin(angles).sum()


def _rule(equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    if not equation.outvars:  # a callback
        return []
    name = equation.primitive.name
    random = [each for each in operands if isinstance(each, _Draws | _Unknown)]
    if name == "random_bits" and not random:
        bits, key = equation.params["bit_width"], fingerprint.plain(operands[0])
        return [
            _Draws(
                fingerprint.of_pieces([key]), (_quadrature()[0] * 2.0**bits).astype(f"uint{bits}")
            )
        ]
    if not random:
        return walk.applied(equation, operands)
    first, result = random[0], equation.outvars[0].aval
    if all(isinstance(each, _Draws) and each[::2] == first[::2] for each in random):
        if name in _SAME_ENTRIES and result.size == equation.invars[0].aval.size:
            moved = str(equation.params) if name in ("transpose", "rev") else ""
            return [first._replace(arrangement=first.arrangement + moved)]  # type: ignore[union-attr, call-arg]
        if name in ELEMENTWISE and all(isinstance(a, _Draws) or is_uniform(a) for a in operands):
            vectors = [
                a.samples
                if isinstance(a, _Draws)
                else np.full(_NODES, np.ravel(a)[0], v.aval.dtype)
                for a, v in zip(operands, equation.invars, strict=True)
            ]
            return [first._replace(samples=walk.applied(equation, vectors)[0])]  # type: ignore[call-arg]
    is_orthogonalised = name == "qr" or any(getattr(a, "is_orthogonalised", 0) for a in random)
    return [_Unknown(first.key, is_orthogonalised)] * len(equation.outvars)


def _of_samples(draws: _Draws) -> Law:
    samples, weights = np.asarray(draws.samples, float), _quadrature()[1]
    mean = weights @ samples
    variance, fourth = (weights @ (samples - mean) ** power for power in (2, 4))
    if is_uniform(samples):
        return Law(float(samples[0]), 0.0)
    mean *= abs(mean) > 1e-4 * variance**0.5
    return Law(float(mean), float(variance), float(fourth / variance**2 - 3), draws.key)


def of_variables(model: Model) -> list[Law | np.ndarray | None]:
    """For each leaf its law, or its fixed values, or None if its entries depend on each other."""
    example = jax.eval_shape(lambda: model.zeros(1))
    program = jax.make_jaxpr(lambda x: model.initial(0, x))(example)
    found = walk.interpreted(walk.pruned(program)[0], [_Unknown()], _rule)
    real = cache(lambda: jax.tree.leaves(model.initial(0)))

    def law(place: int, leaf: object) -> Law | np.ndarray | None:
        if isinstance(leaf, _Draws):
            return _of_samples(leaf)
        if not isinstance(leaf, _Unknown):
            return np.asarray(leaf)
        # A wide orthogonal matrix acts as a normal one does, and one draw has its exact norm.
        if not leaf.is_orthogonalised or np.mean((draw := np.asarray(real()[place])) == 0) > 0.01:
            return None
        return Law(0.0, float(np.mean(draw**2)), key=leaf.key)

    return [law(place, leaf) for place, leaf in enumerate(found)]
