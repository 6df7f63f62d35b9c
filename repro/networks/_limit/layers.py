"""The rules for fresh weights: dense layers, convolutions and embeddings."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from repro.networks._limit import fields, nodes
from repro.networks._limit.fields import Field
from repro.networks._limit.ledger import Ledger
from repro.networks._limit.operations import FLUCTUATES, NoRule, distinct_rows, labelled
from repro.networks._limit.pairings import Axis
from repro.networks._limit.values import Finite, Weight, Wide, as_matrix
from repro.networks._program import fingerprint, walk

MIXED = "mixes the channels of a hidden layer with its places"


class FanIn(NamedTuple):
    node: nodes.Covariance  # the sum over the columns that a layer takes
    leaves: frozenset[int] = frozenset()
    size: int = 1
    is_finite: bool = False


def summed_over_columns(ledger: Ledger, matrix: Wide) -> FanIn:
    """Each column must be one channel, at whichever places."""
    top, is_padding = matrix.labels.max(1), matrix.labels[0] < 0
    if not (is_padding | (matrix.labels[::2] == top[::2, None]).all(0)).all():
        raise NoRule(MIXED)
    parts, leaves = [], frozenset[int]()
    for strand, own in matrix.present():
        is_input, columns = strand.field.is_input, own.any(0)
        if is_input and (strand.step.line != (1, 0) or columns.sum() != strand.field.channels):
            raise NoRule("takes a function of inputs that lie beside a hidden layer")
        field = strand.field if is_input else ledger.field(strand)
        maps, groups = distinct_rows(matrix.labels[1][:, columns].T)
        if is_input and len(maps) > 1:
            raise NoRule(MIXED)
        parts.append(
            fields.gathered(field.node, maps, np.ones(1) if is_input else np.bincount(groups))
        )
        leaves |= field.leaves
    ones = (1.0,) * len(parts)
    total = (
        parts[0] if len(parts) == 1 else nodes.Mixture(tuple(parts), matrix.shape[0], ones, ones)
    )
    return FanIn(total, leaves, matrix.shape[1])


def _finite_input(value: Finite, indices: np.ndarray) -> nodes.Input:
    if value.average:
        raise NoRule(FLUCTUATES)
    return nodes.Input((value.node,), len(indices), indices.T)


def _normed_input(ledger: Ledger, value: Weight, axes: Sequence[int]) -> FanIn:
    """Finite inputs with a trained scale and bias for each feature, as a norm leaves them."""
    indices, summands, tangents = as_matrix(value.shape, axes), [], []
    for weight in value, *value.addends:
        law = ledger.law(replace(weight, addends=()), may_repeat=True)
        entries = np.broadcast_to(weight.indices, value.shape).ravel()[indices]
        if law.variance or any(each.average for each in weight.factors):
            raise NoRule("multiplies random weights with weights")
        if (entries != entries[:1]).any() or len(np.unique(entries[0])) < entries.shape[1]:
            raise NoRule(f"takes inputs for which {weight.name} has not one entry for each feature")
        factors = tuple(each.node for each in weight.factors)
        summands.append(nodes.Multiple(factors, law.mean, value.shape))
        slope = nodes.Input((nodes.Multiple(factors, 1.0, value.shape),), len(indices), indices.T)
        tangents.append(nodes.Layer((slope,), len(indices), 0.0, weight.rate, ""))
    parts = nodes.Input((nodes.Total(tuple(summands)),), len(indices), indices.T), *tangents
    ones, leaves = (1.0,) * len(parts), frozenset(each.leaf for each in (value, *value.addends))
    return FanIn(nodes.Mixture(parts, len(indices), ones, ones), leaves, indices.shape[1], True)


def _fan_in(ledger: Ledger, value: Any, axes: Sequence[int]) -> FanIn:  # noqa: ANN401
    if isinstance(value, Weight):
        return _normed_input(ledger, value, axes)
    if isinstance(value, Wide):
        hidden = np.isin(
            value.labels[0], [i for i, a in enumerate(value.strands) if not a.field.is_input]
        )
        fields.require_width(Wide(value.strands, value.labels[:, hidden]).channels())
        return summed_over_columns(ledger, value.along(axes))
    finite = Finite.of(value)
    indices = as_matrix(finite.classes.shape, axes)
    return FanIn(_finite_input(finite, indices), size=indices.shape[1], is_finite=True)


def _layer(ledger: Ledger, weight: Weight, fan_in: FanIn, channels: int) -> Field:
    law = ledger.law(weight)
    if law.mean or weight.factors:
        cause = f"has the mean {law.mean:.3g}" if law.mean else "is scaled entry by entry"
        raise NoRule(f"takes {weight.name}, which {cause}")
    node = nodes.Layer((fan_in.node,), fan_in.node.places, law.variance, weight.rate, law.key)
    field = ledger.drawn(weight, node, channels, law._replace(kurtosis=law.kurtosis / fan_in.size))
    return replace(
        field, leaves=field.leaves | fan_in.leaves, kurtosis=fan_in.is_finite * field.kurtosis
    )


def dense(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> list[Wide]:
    contracted, batch = equation.params["dimension_numbers"]
    side = int(isinstance(operands[1], Weight))
    if not isinstance(weight := operands[side], Weight):
        raise NoRule(
            "multiplies a hidden layer with something other than fresh weights, as attention does"
        )
    if math.prod(weight.shape[axis] for axis in batch[side]) > 1:
        raise NoRule("has separate weights for each entry of a batch axis")
    fan_in = _fan_in(ledger, operands[1 - side], contracted[1 - side])
    field = _layer(ledger, weight, fan_in, math.prod(weight.shape) // fan_in.size)
    grids = np.indices((field.node.places, field.channels))
    place, channel = (each if side else each.T for each in grids)
    shape = equation.outvars[0].aval.shape
    return [Wide.of(field, place.reshape(shape), channel.reshape(shape))]


def convolution(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> list[Wide]:
    (value, weight), settings = operands, equation.params
    if not isinstance(weight, Weight):
        raise NoRule("convolves a hidden layer with something other than fresh weights")
    if settings["feature_group_count"] * settings["batch_group_count"] > 1:
        raise NoRule("is a grouped convolution")
    (of_x, of_filter, of_result), shape = (
        settings["dimension_numbers"],
        equation.invars[0].aval.shape,
    )
    moves = zip(
        *(settings[name] for name in ("window_strides", "padding", "rhs_dilation", "lhs_dilation")),
        strict=True,
    )
    axes = {of_x[0]: Axis(shape[of_x[0]])} | {
        own: Axis(shape[own], weight.shape[taps], *move)
        for own, taps, move in zip(of_x[2:], of_filter[2:], moves, strict=True)
    }
    node, leaves, channels, is_finite = _fan_in(ledger, value, [of_x[1]])
    # The places keep the order of the input's axes.
    order = sorted(axes)
    if moving := tuple(axes[each] for each in order if axes[each] != Axis(1)):
        places = math.prod(each.results for each in moving)
        if any(each != Axis(each.size) for each in moving):
            node = nodes.Taps((node,), places, moving)
    taps = math.prod(each.taps for each in moving)
    field = _layer(
        ledger, weight, FanIn(node, leaves, channels * taps, is_finite), weight.shape[of_filter[0]]
    )
    sizes = [*(axes[each].results for each in order), field.channels]
    becomes = dict(zip(of_x, of_result, strict=True))
    back = np.argsort([becomes[each] for each in (*order, of_x[1])])
    grids = np.indices((node.places, field.channels))
    return [Wide.of(field, *(each.reshape(sizes).transpose(back) for each in grids))]


def embedding(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> list[Wide]:
    weight, tokens = operands
    sizes, layout = equation.params["slice_sizes"], equation.params["dimension_numbers"]
    is_of_rows = (
        len(sizes) == 2 and sizes == (1, weight.shape[1]) and layout.start_index_map[0] == 0
    )
    if not is_of_rows or weight.factors or tokens.average:
        raise NoRule("looks up something other than whole rows of weights")
    shape, width = equation.outvars[0].aval.shape, weight.shape[1]
    # The same look-up in a table of row numbers treats odd tokens as the model does.
    numbers = np.arange(weight.shape[0], dtype=float)[:, None]
    like = equation.invars[0].aval.update(shape=numbers.shape, dtype=numbers.dtype)
    look_up = equation.replace(
        invars=[walk.Var(like), equation.invars[1]],
        params=equation.params | {"slice_sizes": (1, 1)},
    )
    inputs = Finite.of(numbers).node, tokens.node
    rows = nodes.Computed(inputs, fingerprint.of_operation(look_up), 0, look_up)
    law, places, axis = ledger.law(weight), math.prod(shape) // width, layout.offset_dims[-1]
    node = nodes.Parameter((rows,), places, *law[:2], weight.rate, law.key)
    grids = np.indices((places, width)).reshape(2, *np.delete(shape, axis), width)
    return [Wide.of(ledger.drawn(weight, node, width, law), *np.moveaxis(grids, -1, axis + 1))]


def as_wide(ledger: Ledger, weight: Weight, like: Wide) -> Wide:
    """A bias or a scale, whose channels are those of the value that it meets."""
    entries, law = np.broadcast_to(weight.indices, like.shape), ledger.law(weight, may_repeat=True)
    channel = labelled(*like.labels[::2])[1]
    if len(labelled(entries, channel)[0]) > len(np.unique(entries)):
        raise NoRule(f"shares {weight.name} among the channels of a layer")
    # Each place has a row of entries, which its least one names.
    place, rows = like.labels[1] + 1, np.full(like.labels[1].max() + 2, weight.size)
    np.minimum.at(rows, place, entries)
    if len(labelled(rows[place], channel)[0]) != len(labelled(rows[place], channel, entries)[0]):
        raise NoRule(MIXED)
    firsts, places = labelled(place)
    own = rows[place.ravel()[firsts]]
    inputs = () if (own == own[0]).all() else (Finite.of(labelled(own)[1].astype(float)).node,)
    node = nodes.Parameter(inputs, len(own), *law[:2], weight.rate, law.key)
    field = ledger.drawn(weight, node, channel.max() + 1, law._replace(kurtosis=0.0))
    return Wide.of(field, places, channel)


def input_beside(value: Finite, axis: int) -> Wide:
    """Finite features that are joined to a hidden layer along this axis."""
    indices = as_matrix(value.classes.shape, [axis])
    field = Field(_finite_input(value, indices), indices.shape[1], is_input=True)
    grids = np.indices(indices.shape).reshape(2, -1)[:, indices.ravel().argsort()]
    return Wide.of(field, *grids.reshape(2, *value.classes.shape))
