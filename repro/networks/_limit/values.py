"""The kinds of value that the reader follows through a program, beside plain constants."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from repro.networks._limit import nodes
from repro.networks._limit.fields import Field
from repro.networks._limit.laws import Law
from repro.networks._limit.operations import labelled
from repro.networks._limit.steps import IDENTITY, Step


@dataclass(frozen=True, eq=False)
class Finite:
    """An array of numbers that an example decides. Entries of one class are equal.

    An average over channels is finite only because its fluctuation vanishes. That holds for a
    spread, which may scale a wide value, and for a mean, which may centre one.
    """

    node: nodes.Number
    classes: np.ndarray
    average: Literal["", "mean", "spread"] = ""
    gain: float = 1.0  # how many times the true mean it is
    is_zero: bool = False

    @staticmethod
    def distinct(node: nodes.Number, shape: Sequence[int]) -> "Finite":
        return Finite(node, np.arange(math.prod(shape)).reshape(shape))

    @staticmethod
    def of(value: "Finite | np.ndarray") -> "Finite":
        if isinstance(value, Finite):
            return value
        array = np.asarray(value)
        classes = np.unique(array, return_inverse=True)[1].reshape(array.shape)
        return Finite(nodes.Constant((), array), classes)


@dataclass(frozen=True, eq=False)
class Weight:
    """scale·variable + offset, times some finite arrays."""

    leaf: int
    name: str
    law: Law | None
    size: int  # of the variable
    shape: tuple[int, ...]
    is_trained: bool = True
    entries: np.ndarray | None = None  # which of the variable's these are, unless each is here once
    scale: float = 1.0
    offset: float = 0.0
    factors: tuple[Finite, ...] = ()
    addends: tuple["Weight", ...] = ()  # as the bias of a norm on the inputs is

    @property
    def rate(self) -> float:
        """Its own tangent kernel."""
        return self.scale**2 * self.is_trained

    @property
    def indices(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape) if self.entries is None else self.entries


class Strand(NamedTuple):
    """A function of a field, whose expectations are not yet taken."""

    field: Field
    step: Step = IDENTITY


@dataclass(frozen=True, eq=False)
class Wide:
    """An array that knows the strand, the place and the channel of each entry.

    So no rearrangement needs a rule. Zeros of padding have −1 for all three.
    """

    strands: tuple[Strand, ...]
    labels: np.ndarray  # (3, …)

    @staticmethod
    def of(field: Field, place: np.ndarray, channel: np.ndarray) -> "Wide":
        return Wide((Strand(field),), np.stack(np.broadcast_arrays(0, place, channel)))

    @staticmethod
    def joined(parts: Sequence["Wide"]) -> "Wide":
        """All their entries, in one row."""
        strands = list(dict.fromkeys(each for part in parts for each in part.strands))
        rows = [part.labels.reshape(3, -1).copy() for part in parts]
        for part, row in zip(parts, rows, strict=True):
            row[0] = np.array([*map(strands.index, part.strands), -1])[row[0]]
        return Wide(tuple(strands), np.hstack(rows))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.labels.shape[1:]

    def taken(self, indices: np.ndarray) -> "Wide":
        """The entries at these flat indices, and padding at −1."""
        labels = np.hstack([self.labels.reshape(3, -1), np.full((3, 1), -1)])
        return replace(self, labels=labels[:, indices])

    def present(self) -> Iterator[tuple[Strand, np.ndarray]]:
        """Each strand that has entries, and which those are."""
        for index, strand in enumerate(self.strands):
            if (own := self.labels[0] == index).any():
                yield strand, own

    def along(self, axes: Sequence[int]) -> "Wide":
        """As a matrix, whose columns run over these axes."""
        return self.taken(as_matrix(self.shape, axes))

    def channels(self) -> int:
        """How many different ones it has."""
        return len(labelled(*self.labels[::2, self.labels[0] >= 0])[0])


def as_matrix(shape: Sequence[int], axes: Sequence[int]) -> np.ndarray:
    """The flat indices of an array, as a matrix whose columns run over these axes."""
    indices = np.arange(math.prod(shape)).reshape(shape)
    columns = math.prod(shape[axis] for axis in axes)
    return np.moveaxis(indices, tuple(axes), tuple(range(-len(axes), 0))).reshape(-1, columns)
