"""A chain of elementwise operations on one wide value, as a function of a number."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core.types import Floats
from repro.kernels import _Expectations, _expectations_of
from repro.networks._limit.operations import ELEMENTWISE, is_uniform
from repro.networks._program import fingerprint, walk

_KEEPING = "convert_element_type", "copy", "copy_p", "reduce_precision"


@dataclass(frozen=True, eq=False)
class Step:
    """By default it is the identity. Its operands are earlier steps and constants."""

    equation: walk.JaxprEqn | None = None
    operands: tuple["Step | np.ndarray", ...] = ()
    result: int = 0
    signature: str = ""
    line: tuple[float, float] | None = (1.0, 0.0)  # its slope and offset, if it is affine
    bend: walk.JaxprEqn | None = None  # the first operation that is not

    @property
    def squared(self) -> "Step | None":
        """The step whose square it is."""
        name, (first, *others) = (
            self.equation and self.equation.primitive.name,
            self.operands or [0],
        )
        if name in _KEEPING:
            return first.squared  # type: ignore[union-attr]
        is_square = name == "square" or (name == "integer_pow" and self.equation.params["y"] == 2)  # type: ignore[union-attr]
        if name in ("mul", "pow") and isinstance(first, Step):
            other = others[0].signature if isinstance(others[0], Step) else np.ravel(others[0])[0]
            is_square = other == (first.signature if name == "mul" else 2)
        return first if is_square else None  # type: ignore[return-value]


IDENTITY = Step()


def _line(equation: walk.JaxprEqn, operands: Sequence[Step | np.ndarray]) -> Floats | None:
    name = equation.primitive.name
    lines = [a.line if isinstance(a, Step) else (0, np.ravel(a)[0]) for a in operands]
    if None in lines or not jnp.issubdtype(equation.outvars[0].aval.dtype, jnp.floating):
        return None
    first, second = np.array(lines[0], float), np.array(lines[-1], float)
    if name == "mul" and not first[0] * second[0]:
        return first * second[1] if first[0] else second * first[1]
    if name == "div" and not second[0]:
        return first / second[1]
    known = {"add": first + second, "add_any": first + second, "sub": first - second, "neg": -first}
    return first if name in _KEEPING else known.get(name)


def step(equation: walk.JaxprEqn, operands: Sequence[Step | np.ndarray], result: int = 0) -> Step:
    """The constants of a primitive must be uniform."""
    if equation.primitive.name in ELEMENTWISE:
        operands = [a if isinstance(a, Step) else np.ravel(a)[0] for a in operands]
    line = _line(equation, operands) if equation.primitive.name in ELEMENTWISE else None
    pieces = [each.signature if isinstance(each, Step) else each for each in operands]
    signature = fingerprint.of_pieces([fingerprint.of_operation(equation), *pieces, str(result)])
    bends = [each.bend for each in operands if isinstance(each, Step) and each.bend]
    if line is not None:
        return Step(equation, tuple(operands), result, signature, (float(line[0]), float(line[1])))
    return Step(equation, tuple(operands), result, signature, None, [*bends, equation][0])


def _on_vectors(equation: walk.JaxprEqn, operands: list[Any], varies: list[bool]) -> list[Array]:
    """A call keeps its shapes, since its custom derivative was made for them."""
    types, length = [each.aval for each in equation.invars], len(operands[varies.index(True)])
    given = [jnp.asarray(a, like.dtype) for a, like in zip(operands, types, strict=True)]
    if equation.primitive.name in ELEMENTWISE:
        return list(walk.applied(equation, [jnp.broadcast_to(a, (length,)) for a in given]))
    shape = types[varies.index(True)].shape
    given = [
        jnp.pad(a, (0, -length % math.prod(shape))).reshape(-1, *shape) if own else a
        for a, own in zip(given, varies, strict=True)
    ]
    axes = [0 if own else None for own in varies]
    results = jax.vmap(lambda *each: walk.applied(equation, each), axes)(*given)
    return [each.ravel()[:length] for each in results]


def acts_elementwise(equation: walk.JaxprEqn, operands: Sequence[Any], varies: list[bool]) -> bool:
    """Whether the operation is one function of each entry, with the other operands as they are."""
    fixed = [each for each, own in zip(operands, varies, strict=True) if not own]
    if not walk.inner(equation):
        return equation.primitive.name in ELEMENTWISE and all(map(is_uniform, fixed))
    wide = [each for each, own in zip(equation.invars, varies, strict=True) if own]
    if len(shapes := {each.aval.shape for each in (*wide, *equation.outvars)}) > 1:
        return False
    # Two different mixtures of three numbers must give the same three results.
    mixtures = np.random.default_rng(0).choice(3, (2, math.prod(shapes.pop())), p=[0.5, 0.3, 0.2])
    probe = np.array([-0.7, 0.4, 1.3])[chosen := mixtures.ravel()]
    given = [probe if own else each for each, own in zip(operands, varies, strict=True)]
    results = np.array(_on_vectors(equation, given, varies), float)
    return all(np.allclose(own := results[:, chosen == k], own[:, :1]) for k in range(3))


def _chain(last: Step) -> list[Step]:
    """All the steps that lead to it, each after its operands."""
    found: dict[str, Step] = {}

    def visit(own: Step) -> None:
        if own.equation and own.signature not in found:
            for each in own.operands:
                visit(each) if isinstance(each, Step) else None
            found[own.signature] = own

    visit(last)
    return list(found.values())


def _function(last: Step, z: Array) -> Array:
    values = {IDENTITY.signature: z}
    for own in _chain(last):
        varies = [isinstance(each, Step) for each in own.operands]
        given = [values[a.signature] if isinstance(a, Step) else a for a in own.operands]
        values[own.signature] = _on_vectors(own.equation, given, varies)[own.result]  # type: ignore[arg-type]
    return values[last.signature].astype(z.dtype)


def at_zero(last: Step) -> float:
    return float(_function(last, jnp.zeros(1))[0])


def _silently(equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """Without callbacks, which would warn of points far out, where the Gaussian has no weight."""
    if equation.primitive.name.startswith("custom_") and equation.outvars:
        return walk.interpreted(walk.inner(equation)[0], operands, _silently)
    return walk.applied(equation, operands) if equation.outvars else []


def expectations(last: Step) -> _Expectations:
    def with_slopes(z: Array) -> tuple[Array, Array]:
        values, pull_back = jax.vjp(partial(_function, last), z)
        return values, pull_back(jnp.ones_like(z))[0]

    def sample(z: Floats) -> tuple[Floats, Floats]:
        program = jax.make_jaxpr(with_slopes)(z)
        return jax.device_get(jax.jit(lambda z: walk.interpreted(program, [z], _silently))(z))

    types = [each.aval.dtype for own in _chain(last) for each in own.equation.outvars]  # type: ignore[union-attr]
    eps = max(jnp.finfo(each).eps for each in [float, *types] if jnp.issubdtype(each, jnp.floating))
    return _expectations_of(sample, float(eps))
