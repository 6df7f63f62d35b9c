"""The walk over nested programs, and JAX's names for their pieces."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal, Var
from jax.interpreters.partial_eval import dce_jaxpr

__all__ = ["ClosedJaxpr", "Jaxpr", "JaxprEqn", "Literal", "Var"]

JaxprEqn: TypeAlias = Any  # JAX's own type does not say that operands have shapes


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


def is_in(file: str, *packages: str) -> bool:
    """Whether the file belongs to one of these, of those that are imported."""
    folders = [getattr(sys.modules.get(name), "__path__", []) for name in packages]
    return any(file.startswith(folder + os.sep) for each in folders for folder in each)


def frames(equation: JaxprEqn) -> list[tuple[str, int]]:
    """The files and lines of the calls that made it, the innermost first."""
    traceback = equation.source_info.traceback
    return [(each.file_name, each.line_num) for each in (traceback.frames if traceback else [])]


Rule = Callable[[JaxprEqn, list[Any]], Sequence[Any]]
# These mean no more than the program that they call.
_INLINED = "jit", "closed_call", "checkpoint", "remat2"


def applied(equation: JaxprEqn, operands: Sequence[Any]) -> Sequence[Any]:
    """The operation's results."""
    with equation.ctx.manager:
        results = equation.primitive.bind(
            *operands, **equation.primitive.get_bind_params(equation.params)
        )
    return results if equation.primitive.multiple_results else [results]


def interpreted(
    program: ClosedJaxpr, inputs: Sequence[Any], rule: Rule, caller: JaxprEqn | None = None
) -> list[Any]:
    """Run the program and the plain calls in it, with the rule in place of each operation.

    JAX reuses the programs of its own functions, so their operations get the caller's source line.
    """
    given = [*program.jaxpr.constvars, *program.jaxpr.invars]
    values = dict(zip(given, [*program.consts, *inputs], strict=True))

    def read(atom: Var | Literal) -> object:
        return atom.val if isinstance(atom, Literal) else values[atom]

    for equation in program.eqns:
        operands = list(map(read, equation.invars))
        equation = equation.replace(source_info=caller.source_info) if caller else equation
        if equation.primitive.name in _INLINED:
            called = inner(equation)[0]
            is_shared = caller or is_in(called.jaxpr.debug_info.func_filename or "", "jax")
            results: Sequence[Any] = interpreted(
                called, operands, rule, equation if is_shared else None
            )
        else:
            results = rule(equation, operands)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, program.jaxpr.outvars))
