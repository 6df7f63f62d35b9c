"""The walk over nested programs, and JAX's names for their pieces."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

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


Rule = Callable[[JaxprEqn, list[Any]], Sequence[Any]]
_INLINED = (
    "jit",
    "closed_call",
    "checkpoint",
    "remat2",
)  # they mean no more than the program they call


def applied(equation: JaxprEqn, operands: Sequence[Any]) -> Sequence[Any]:
    """The operation's results."""
    with equation.ctx.manager:
        results = equation.primitive.bind(
            *operands, **equation.primitive.get_bind_params(equation.params)
        )
    return results if equation.primitive.multiple_results else [results]


def interpreted(program: ClosedJaxpr, inputs: Sequence[Any], rule: Rule) -> list[Any]:
    """Run the program and the plain calls in it, with the rule in place of each operation."""
    given = [*program.jaxpr.constvars, *program.jaxpr.invars]
    values = dict(zip(given, [*program.consts, *inputs], strict=True))

    def read(atom: Var | Literal) -> object:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in program.eqns:
        operands = list(map(read, equation.invars))
        if equation.primitive.name in _INLINED:
            results: Sequence[Any] = interpreted(inner(equation)[0], operands, rule)
        else:
            results = rule(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, program.jaxpr.outvars))
