"""The rules for sums: over places they pool, and over channels they become expectations."""

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from repro.networks._limit import fields, nodes
from repro.networks._limit.ledger import Ledger
from repro.networks._limit.operations import NoRule, distinct_rows, labelled
from repro.networks._limit.values import Finite, Strand, Wide
from repro.networks._program import walk


def _pooled(ledger: Ledger, matrix: Wide, shape: tuple[int, ...]) -> Wide:
    """Each row is one channel, and is summed."""
    top, parts, indices = matrix.labels.max(2), [], np.full(matrix.shape[0], -1)
    for strand, own in matrix.present():
        field, rows = ledger.field(strand), own.any(1)
        distinct, pools = distinct_rows(matrix.labels[1][rows])
        node = nodes.Pooled((field.node,), len(distinct), distinct)
        indices[rows] = indices.max() + 1 + np.arange(rows.sum())
        parts.append(Wide.of(replace(field, node=node, terms=()), pools, top[2][rows]))
    return Wide.joined(parts).taken(indices.reshape(shape))


def _averaged(ledger: Ledger, matrix: Wide, shape: tuple[int, ...]) -> Finite:
    fields.require_width(Wide(matrix.strands, matrix.labels[:, 0]).channels())
    parts, squares = [], []
    for strand, own in matrix.present():
        squared = strand.step.squared
        node = ledger.field(Strand(strand.field, squared) if squared else strand).node
        rows, places = own.nonzero()[0], matrix.labels[1][own]
        firsts, pairs = labelled(rows, places)
        rows = rows[firsts]
        columns = np.arange(len(rows)) - np.searchsorted(rows, rows)
        table = np.zeros((2, matrix.shape[0], columns.max() + 1), int)
        table[:, rows, columns] = places[firsts], np.bincount(pairs)
        where, counts = table.reshape(2, *shape, -1)
        parts.append(nodes.Average((node,), where, counts, bool(squared)))
        squares.append(bool(squared))
    total = Finite.distinct(nodes.Total(tuple(parts)), shape)
    if all(squares):
        return replace(total, average="spread")
    is_zero = not any(squares) and not any(each.inputs[0].has_mean for each in parts)
    return replace(total, average="mean", gain=matrix.shape[1], is_zero=is_zero)


def _of_rows(ledger: Ledger, matrix: Wide, shape: tuple[int, ...]) -> Wide | Finite:
    if matrix.shape[1] == 1:
        return matrix.taken(np.arange(math.prod(shape)).reshape(shape))
    is_padding, top = matrix.labels[0] < 0, matrix.labels[::2].max(2, keepdims=True)
    if (is_padding | (matrix.labels[::2] == top).all(0)).all():
        return _pooled(ledger, matrix, shape)
    return _averaged(ledger, matrix, shape)


def total(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> list[Wide | Finite]:
    shape = equation.outvars[0].aval.shape
    return [_of_rows(ledger, operands[0].along(equation.params["axes"]), shape)]


def windows(ledger: Ledger, equation: walk.JaxprEqn, operands: list[Any]) -> list[Wide | Finite]:
    settings, shape = equation.params, equation.outvars[0].aval.shape
    if reducer := walk.inner(equation):
        is_sum = [each.primitive.name for each in reducer[0].eqns] == ["add"]
        if not is_sum or len(operands) != 2 or isinstance(operands[1], Finite) or operands[1] != 0:
            raise NoRule("pools by something other than a sum, such as the maximum")
    if set(settings["base_dilation"]) - {1} or np.min(settings["padding"]) < 0:
        raise NoRule("pools over a dilated or cropped input")
    value = operands[0]
    indices = np.arange(math.prod(value.shape)).reshape(value.shape)
    padded, strides = (
        np.pad(indices, settings["padding"], constant_values=-1),
        settings["window_strides"],
    )
    seen = []
    for tap in itertools.product(*map(range, settings["window_dimensions"])):
        first = np.multiply(tap, settings["window_dilation"])
        last = first + (np.array(shape) - 1) * strides
        seen.append(padded[*map(slice, first, last + 1, strides)].ravel())
    return [_of_rows(ledger, value.taken(np.stack(seen, 1)), shape)]
