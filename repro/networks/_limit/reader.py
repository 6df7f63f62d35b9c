"""From a network's traced program to the graph of its kernel."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from repro._core import precision
from repro._core.warn import warn
from repro.networks._limit import arithmetic, fields, laws, layers, nodes, reductions
from repro.networks._limit.arithmetic import is_constant
from repro.networks._limit.evaluation import Graph
from repro.networks._limit.ledger import Ledger
from repro.networks._limit.operations import (
    ELEMENTWISE,
    JOINING,
    REARRANGING,
    NoRule,
    is_uniform,
    labelled,
    origins,
    refusal,
)
from repro.networks._limit.values import Finite, Weight, Wide
from repro.networks._model import Model
from repro.networks._program import fingerprint, walk

_ODD_ROWS = 10_007  # a prime, so that a size which it divides runs over the examples
_NOTICEABLE_KURTOSIS = 0.05  # it moves a kernel by a few parts in a thousand
_WITH_WEIGHTS = {"dot_general": layers.dense, "conv_general_dilated": layers.convolution}
_SUMS = {
    "reduce_sum": reductions.total,
    "reduce_window_sum": reductions.windows,
    "reduce_window": reductions.windows,
}
_REASONS = {
    "reduce_window_max": "is max pooling",
    "reduce_max": "takes the maximum of a hidden layer, as max pooling and softmax do",
    "scan": "is a loop, as in a recurrent network",
}


def _of_finite(equation: walk.JaxprEqn, operands: list[Any]) -> list[Finite]:
    given, name = list(map(Finite.of, operands)), equation.primitive.name
    inputs, operation = tuple(each.node for each in given), fingerprint.of_operation(equation)
    found = [
        Finite.distinct(nodes.Computed(inputs, operation, index, equation), each.aval.shape)
        for index, each in enumerate(equation.outvars)
    ]
    if name in REARRANGING - JOINING - {"pad"} and all(map(is_constant, operands[1:])):
        return [
            replace(given[0], node=each.node, classes=np.r_[given[0].classes.ravel(), -1][own])
            for each, own in zip(found, origins(equation, operands), strict=True)
        ]
    if name in ELEMENTWISE:
        classes = np.zeros_like(found[0].classes)
        for each in given:
            classes = labelled(classes, np.broadcast_to(each.classes, classes.shape))[1]
        found = [replace(found[0], classes=classes)]
    return [arithmetic.averaged(equation, operands, each) for each in found]


def _rearranged(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    name, first = equation.primitive.name, operands[0]
    if name == "gather" and isinstance(first, Weight) and isinstance(operands[1], Finite):
        return layers.embedding(ledger, equation, operands)
    moved, others = (operands, []) if name in JOINING else (operands[:1], operands[1:])
    if not all(map(is_constant, others)) or (name == "pad" and others[0] != 0):
        raise NoRule("moves a hidden layer's entries by the data, or pads it with other than 0")
    if any(isinstance(each, Weight) for each in moved):
        if len(moved) > 1 or name == "pad" or first.factors or first.addends:
            raise NoRule("has no rule for weights")
        shapes = [each.aval.shape for each in equation.outvars]
        is_whole = first.entries is None and math.prod(shapes[0]) == first.size
        if is_whole and name in ("reshape", "transpose", "squeeze", "rev", "broadcast_in_dim"):
            return [replace(first, shape=shapes[0])]
        entries = [first.indices.ravel()[own] for own in origins(equation, operands)]
        return [replace(first, shape=own.shape, entries=own) for own in entries]

    def as_wide(part: Any) -> Wide:  # noqa: ANN401
        if is_constant(part) and not np.any(part):
            return Wide((), np.full((3, *np.shape(part)), -1))
        if isinstance(part, Wide):
            return part
        if name != "concatenate":
            raise NoRule("stacks a hidden layer on other numbers")
        return layers.input_beside(Finite.of(part), equation.params["dimension"])

    return list(map(Wide.joined(list(map(as_wide, moved))).taken, origins(equation, operands)))


def _by_its_rule(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    name, kinds = equation.primitive.name, set(map(type, operands))
    if not equation.outvars:  # a callback
        return []
    if all(map(is_constant, operands)):
        return walk.applied(equation, operands)
    if name == "select_n" and is_constant(operands[0]) and is_uniform(operands[0]):
        return [operands[1 + int(np.ravel(operands[0])[0])]]
    if not kinds & {Weight, Wide}:
        return _of_finite(equation, operands)
    if name in REARRANGING:
        return _rearranged(ledger, equation, operands)
    if name in _WITH_WEIGHTS:
        return _WITH_WEIGHTS[name](ledger, equation, operands)
    if name in _SUMS and Weight not in kinds:
        return _SUMS[name](ledger, equation, operands)
    try:
        if Wide not in kinds:
            return [arithmetic.of_weight(equation, operands)]
        results = range(len(equation.outvars))
        return [arithmetic.of_wide(ledger, equation, operands, each) for each in results]
    except NoRule as error:
        raise NoRule(_REASONS.get(name, error.reason), error.equation) from None


def _rule(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    try:
        return _by_its_rule(ledger, equation, operands)
    except NoRule as error:
        raise NoRule(error.reason, error.equation or equation) from None


def _require_separate_examples(program: walk.ClosedJaxpr) -> None:
    def batch_axes(atom: Any) -> int:  # noqa: ANN401
        size = getattr(atom.aval, "size", 1) or 1
        return (size % _ODD_ROWS == 0) + (size % _ODD_ROWS**2 == 0)

    for equation in program.eqns:
        if (called := walk.inner(equation)) and not equation.primitive.name.startswith("custom_"):
            for each in called:
                _require_separate_examples(each)
        elif any(map(batch_axes, equation.invars)) and {*map(batch_axes, equation.outvars)} - {1}:
            raise NoRule("mixes the examples of a batch, as batch statistics do", equation)


def _variable(leaf: int, path: Any, like: Any, law: laws.Law | np.ndarray | None) -> object:  # noqa: ANN401
    is_trained, name = path[0].key == "params", jax.tree_util.keystr(path[1:]) or "params"
    if isinstance(law, np.ndarray):
        if not is_trained:
            return law
        law = laws.Law(float(law.flat[0]), 0.0) if is_uniform(law) else None
    return Weight(leaf, name, law, like.size, like.shape, is_trained)


def _output(ledger: Ledger, value: object) -> nodes.Covariance:
    if not isinstance(value, Wide):
        raise NoRule("its output is no product with fresh weights, but a plain sum or a constant")
    node = layers.summed_over_columns(ledger, value).node
    return fields.gathered(node, np.zeros((1, 1), int), np.array([1 / value.shape[1]]))


def read(model: Model) -> Graph:
    """It works the same inside any of JAX's transformations, and in either precision."""
    with jax.core.eval_context(), precision.float64(host=True):
        variables = jax.eval_shape(model.initial, 0)

        def traced(rows: int) -> walk.ClosedJaxpr:
            x = jax.eval_shape(partial(model.zeros, rows))
            return walk.pruned(jax.make_jaxpr(model.in_evaluation)(variables, x))[0]

        leaves = zip(jax.tree.leaves_with_path(variables), laws.of_variables(model), strict=True)
        given = [_variable(leaf, *like, law) for leaf, (like, law) in enumerate(leaves)]
        x, ledger = Finite.distinct(nodes.Number(()), (1, *model.input_shape)), Ledger()
        try:
            _require_separate_examples(traced(_ODD_ROWS))
            (outputs,) = walk.interpreted(traced(1), [*given, x], partial(_rule, ledger))
            graph = Graph(_output(ledger, outputs))
        except NoRule as error:
            raise refusal(model.name, error.reason, error.equation) from None
    if ledger.kurtosis > _NOTICEABLE_KURTOSIS:
        warn(
            f"The first layer of {model.name} has few inputs, and weights that are not normal. "
            "This kernel is for normal ones of the same variance, and the model's own can differ "
            "from it by a few percent at any width. Draw that layer from a normal law."
        )
    return graph
