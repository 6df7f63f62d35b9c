"""The walk over nested programs, and JAX's names for their pieces."""

from collections.abc import Iterator, Sequence

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.interpreters.partial_eval import dce_jaxpr

__all__ = ["ClosedJaxpr", "Jaxpr", "JaxprEqn", "Literal", "Var"]


def is_program(value: object) -> bool:
    return isinstance(value, Jaxpr | ClosedJaxpr)


def closed(program: Jaxpr | ClosedJaxpr) -> ClosedJaxpr:
    return program if isinstance(program, ClosedJaxpr) else ClosedJaxpr(program, [])


def inner(equation: JaxprEqn) -> list[ClosedJaxpr]:
    """The programs that it calls."""
    settings = jax.tree.leaves(list(equation.params.values()), is_leaf=is_program)
    return [closed(each) for each in settings if is_program(each)]


def equations(program: Jaxpr | ClosedJaxpr, turns: int = 1) -> Iterator[tuple[JaxprEqn, int]]:
    """Each operation that calls no program, with how often the scans around it run it."""
    for equation in program.eqns:
        for each in (called := inner(equation)):
            yield from equations(each, turns * equation.params.get("length", 1))
        if not called:
            yield equation, turns


def pruned(
    program: ClosedJaxpr, wanted: Sequence[bool] | None = None
) -> tuple[ClosedJaxpr, list[bool]]:
    """The program without what the wanted results do not need, and which inputs they do need."""
    outputs = [True] * len(program.out_avals) if wanted is None else list(wanted)
    needed = dce_jaxpr(program.jaxpr, outputs, instantiate=False)[1]
    return ClosedJaxpr(
        dce_jaxpr(program.jaxpr, outputs, instantiate=True)[0], program.consts
    ), needed
