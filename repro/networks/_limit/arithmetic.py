"""The rules for operations that act entry by entry."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from repro.networks._limit import fields, layers, nodes, steps
from repro.networks._limit.fields import Field
from repro.networks._limit.ledger import Ledger
from repro.networks._limit.operations import ELEMENTWISE, FLUCTUATES, NoRule, is_uniform, labelled
from repro.networks._limit.values import Finite, Strand, Weight, Wide
from repro.networks._program import walk

_NO_RULE = "has no rule for a hidden layer"
_SIGNS = {"add": 1.0, "add_any": 1.0, "sub": -1.0}


def is_constant(value: object) -> bool:
    return not isinstance(value, Finite | Weight | Wide)


def _broadcast(value: Wide, shape: tuple[int, ...]) -> Wide:
    labels = value.labels.reshape(3, *(1,) * (len(shape) - len(value.shape)), *value.shape)
    return replace(value, labels=np.broadcast_to(labels, (3, *shape)))


def _by_strands(
    values: Sequence[Wide], rule: Callable[[list[Strand | None], list[np.ndarray]], Wide | None]
) -> Wide:
    """Apply the rule to each set of strands that meet, with their places and channels there."""
    firsts, meeting = labelled(*(each.labels[0] for each in values))
    parts, indices, count = [], np.full(meeting.shape, -1), 0
    for number, first in enumerate(firsts):
        own = meeting == number
        met = [(*each.strands, None)[each.labels[0].ravel()[first]] for each in values]
        if part := rule(met, [each.labels[1:, own] for each in values]):
            parts.append(part)
            indices[own] = np.arange(count, count := count + own.sum())
    if not parts:
        raise NoRule("leaves nothing but zeros")
    return Wide.joined(parts).taken(indices)


def _of_strand(strand: Strand, labels: np.ndarray) -> Wide:
    return Wide((strand,), np.vstack([np.zeros_like(labels[0]), labels]))


def _combined(
    ledger: Ledger, name: str, met: list[Strand | None], labels: list[np.ndarray]
) -> Wide | None:
    """The sum, the difference or the product of two strands of different fields."""
    if name not in (*_SIGNS, "mul"):
        raise NoRule("is a nonlinear function of several values, of which one is a hidden layer")
    if None in met:  # padding
        side = int(met[0] is None)
        if name == "mul" or not (strand := met[side]):
            return None
        field = fields.summed((_SIGNS[name] if side else 1.0, ledger.field(strand)))
        return _of_strand(Strand(field), labels[side])
    (at, place), (of, channel) = (labelled(*each) for each in zip(*labels, strict=True))
    if len(labelled(place, channel)[0]) != len(at) * len(of):
        raise NoRule("does not treat all the channels of a hidden layer alike")
    first, second = (
        ledger.field(strand).restricted(own[0][at], own[1][of])  # type: ignore[arg-type]
        for strand, own in zip(met, labels, strict=True)
    )
    for field, own in zip((first, second), labels, strict=True):
        if len(np.unique(own[1])) < field.channels:  # it is broadcast over the other's channels
            field.require_wide()
    if name == "mul":
        return Wide.of(fields.multiplied(first, second), place, channel)
    return Wide.of(fields.summed((1.0, first), (_SIGNS[name], second)), place, channel)


def _both(ledger: Ledger, name: str, first: Wide, second: Wide) -> Wide:
    return _by_strands([first, second], lambda *met: _combined(ledger, name, *met))


def _fixed(value: Finite, like: Wide, is_inverted: bool = False) -> Wide:
    """A finite array with one number for each place of the wide value."""
    shape = value.classes.shape
    indices = np.broadcast_to(np.arange(value.classes.size).reshape(shape), like.shape)
    classes = np.broadcast_to(value.classes, like.shape)
    firsts, place = labelled(like.labels[1], classes)
    node = nodes.Fixed((value.node,), len(firsts), indices.ravel()[firsts], is_inverted)
    return Wide.of(Field(node, 1), place, np.zeros_like(place))


def _met(ledger: Ledger, name: str, operands: list[Any], side: int) -> Wide:
    """The operation on the wide value on this side, and a weight or a finite array."""
    wide, other = operands[side], operands[1 - side]
    if isinstance(other, Weight):
        own = layers.as_wide(ledger, other, wide)
        if name == "mul" and own.strands[0].field.is_random:
            raise NoRule(f"scales a hidden layer by {other.name}, which is random")
        for factor in other.factors:
            own = _both(ledger, "mul", own, _fixed(factor, own))
    else:
        finite, is_inverted = Finite.of(other), (name, side) == ("div", 0)
        is_centring = name in _SIGNS and finite.gain < 1.001
        if finite.average and not (is_centring if finite.average == "mean" else name not in _SIGNS):
            raise NoRule(FLUCTUATES)
        if finite.is_zero and (side == 0 or name != "sub"):
            return wide
        name, own = "mul" if is_inverted else name, _fixed(finite, wide, is_inverted)
    return _both(ledger, name, *((own, wide) if side else (wide, own)))


def of_wide(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any], result: int) -> Wide:
    name, shape = equation.primitive.name, equation.outvars[result].aval.shape
    if name not in ELEMENTWISE and not walk.inner(equation):
        raise NoRule(_NO_RULE)
    if name in ELEMENTWISE:
        operands = [_broadcast(a, shape) if isinstance(a, Wide) else a for a in operands]
    varies = [isinstance(each, Wide) for each in operands]
    are_constants = all(is_constant(a) for a in operands if not isinstance(a, Wide))
    if not (are_constants and steps.acts_elementwise(equation, operands, varies)):
        if name not in (*_SIGNS, "mul", "div"):
            raise NoRule(_NO_RULE)
        return _met(ledger, name, operands, varies.index(True))

    def rule(met: list[Strand | None], labels: list[np.ndarray]) -> Wide | None:
        first = next(filter(None, met), None)
        is_one = all(each and each.field is first.field for each in met)  # type: ignore[union-attr]
        if first and not (is_one and all(np.array_equal(each, labels[0]) for each in labels)):
            return _combined(ledger, name, met, labels)
        own = iter(each.step if each else steps.IDENTITY for each in met)
        given = [next(own) if isinstance(each, Wide) else np.asarray(each) for each in operands]
        step = steps.step(equation, given, result)
        if not first and steps.at_zero(step):
            raise NoRule("turns the zeros of padding into another number")
        return first and _of_strand(Strand(first.field, step), labels[0])

    return _by_strands([each for each in operands if isinstance(each, Wide)], rule)


def of_weight(equation: walk.JaxprEqn, operands: list[Any]) -> Weight:
    name, shape = equation.primitive.name, equation.outvars[0].aval.shape
    side = int(not isinstance(operands[0], Weight))
    weight, others = operands[side], operands[:side] + operands[side + 1 :]
    if name not in ELEMENTWISE or any(getattr(each, "addends", 0) for each in operands):
        raise NoRule(f"has no rule for the weights {weight.name}")
    if shape != weight.shape:
        weight = replace(weight, shape=shape, entries=np.broadcast_to(weight.indices, shape))
    if name == "stop_gradient":
        return replace(weight, is_trained=False)
    if name == "add" and isinstance(others[0], Weight):
        return replace(weight, addends=(others[0],))
    if all(is_constant(each) and is_uniform(each) for each in others):
        given = [steps.IDENTITY if isinstance(a, Weight) else np.asarray(a) for a in operands]
        slope, offset = steps.step(equation, given).line or (None, 0)
        if slope is not None and not (offset and weight.factors):
            return replace(
                weight, scale=slope * weight.scale, offset=slope * weight.offset + offset
            )
    if name != "mul" or isinstance(others[0], Weight):
        raise NoRule(f"has no rule for the weights {weight.name}")
    if (factor := Finite.of(others[0])).average == "mean":
        raise NoRule(FLUCTUATES)
    return replace(weight, factors=(*weight.factors, factor))


def averaged(equation: walk.JaxprEqn, operands: list[Any], result: Finite) -> Finite:
    """The result, marked as what its operands make it. A mean may only be scaled or squared."""
    means = [each for each in operands if isinstance(each, Finite) and each.average == "mean"]
    if not means:
        is_spread = any(isinstance(each, Finite) and each.average for each in operands)
        return replace(result, average="spread" if is_spread else "")
    mean, others = means[0], [each for each in operands if each is not means[0]]
    if all(is_constant(each) and is_uniform(each) for each in others) and not walk.inner(equation):
        step = steps.step(
            equation, [steps.IDENTITY if a is mean else np.asarray(a) for a in operands]
        )
        if step.line and not step.line[1]:
            return replace(
                mean, node=result.node, classes=result.classes, gain=mean.gain * abs(step.line[0])
            )
        if step.squared and mean.gain < 1.001:
            return replace(result, average="spread")
    raise NoRule(FLUCTUATES)
