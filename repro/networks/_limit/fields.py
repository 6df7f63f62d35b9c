"""The law of a wide value's channels, and the rules by which laws combine."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from repro.networks._limit import nodes
from repro.networks._limit.operations import NoRule
from repro.networks._program import fingerprint

LEAST_WIDTH = 16


@dataclass(frozen=True, eq=False)
class Field:
    """Channels that are alike and independent, each with a number for every place of its node."""

    node: nodes.Covariance
    channels: int
    # The last products and the biases that it rests on, each with the channel that ours come from.
    rests: tuple[tuple[str, np.ndarray], ...] = ()
    is_gaussian: bool = False  # and centred
    leaves: frozenset[int] = frozenset()  # the variables that it depends on
    terms: tuple[tuple[float, "Field"], ...] = ()  # if it is a sum
    # How far from normal the weights of a layer with few inputs leave it: its excess kurtosis.
    kurtosis: float = 0.0
    is_input: bool = False  # finite features, which only a layer can take beside wide ones

    @property
    def is_random(self) -> bool:
        return bool(self.rests)

    @property
    def signature(self) -> str:
        """Fields with the same one have the same values, though maybe from other variables."""
        return fingerprint.of_pieces([self.node.signature, *(each for _, each in self.rests)])

    def require_wide(self) -> None:
        width = min((len(np.unique(each)) for _, each in self.rests), default=LEAST_WIDTH)
        require_width(width)

    def restricted(self, places: np.ndarray, channels: np.ndarray) -> "Field":
        """The field of these places and channels, in this order."""
        node = gathered(self.node, places[None], np.ones(1))
        if node is self.node and np.array_equal(channels, np.arange(self.channels)):
            return self
        rests = tuple((source, each[channels]) for source, each in self.rests)
        return replace(self, node=node, channels=len(channels), rests=rests, terms=())


def require_width(width: int) -> None:
    if width < LEAST_WIDTH:
        raise NoRule(
            f"takes a hidden layer of width {width}, which is too narrow to be a Gaussian process. "
            f"The least width is {LEAST_WIDTH}, and the output must be linear in the last layer"
        )


def gathered(node: nodes.Covariance, maps: np.ndarray, counts: np.ndarray) -> nodes.Covariance:
    if not np.array_equal(maps, [np.arange(node.places)]):
        return nodes.Gathered((node,), maps.shape[1], maps, counts)
    count = float(counts[0])
    return node if count == 1 else nodes.Mixture((node,), node.places, (count,), (count,))


def constant(value: float, like: Field) -> Field:
    return Field(
        nodes.Parameter((), like.node.places, value, 0.0, 0.0, ""), like.channels, (), not value
    )


def _are_independent(fields: Sequence[Field]) -> bool:
    seen: dict[str, list[np.ndarray]] = {}
    for field in fields:
        if any((own == a).any() for source, own in field.rests for a in seen.get(source, [])):
            return False
        for source, own in field.rests:
            seen.setdefault(source, []).append(own)
    return True


def _joined(node: nodes.Covariance, fields: Sequence[Field], is_gaussian: bool) -> Field:
    rests = tuple(rest for field in fields for rest in field.rests)
    leaves = frozenset().union(*(field.leaves for field in fields))
    kurtosis = max((field.kurtosis for field in fields), key=abs)
    return Field(node, fields[0].channels, rests, is_gaussian, leaves, kurtosis=kurtosis)


def _expanded(terms: Sequence[tuple[float, Field]]) -> list[tuple[float, Field]]:
    found, pending = [], list(terms)
    while pending:
        factor, field = pending.pop()
        pending += [(factor * own, each) for own, each in field.terms]
        found += [] if field.terms else [(factor, field)]
    return found


def summed(*terms: tuple[float, Field]) -> Field:
    """Σ factor·field. Terms may repeat, or be copies that start equal and are trained apart."""
    is_plain = _are_independent([field for _, field in terms])
    alike: dict[str | int, dict[frozenset[int], float]] = {}
    fields: dict[str | int, Field] = {}
    for index, (factor, field) in enumerate(terms if is_plain else _expanded(terms)):
        fields[name := index if is_plain else field.signature] = field
        copies = alike.setdefault(name, {})
        copies[field.leaves] = copies.get(field.leaves, 0) + factor
    are_apart = all(sum(map(len, each)) == len(frozenset().union(*each)) for each in alike.values())
    if not (are_apart and _are_independent(list(fields.values()))):
        raise NoRule("adds values that depend on the same weights in different ways")
    factors = tuple(sum(each.values()) for each in alike.values())
    rates = tuple(math.hypot(*each.values()) ** 2 for each in alike.values())
    inputs = tuple(field.node for field in fields.values())
    node = nodes.Sum(inputs, inputs[0].places, tuple(a**2 for a in factors), rates, factors)
    is_gaussian = all(field.is_gaussian for _, field in terms)
    return replace(_joined(node, [field for _, field in terms], is_gaussian), terms=terms)


def multiplied(first: Field, second: Field) -> Field:
    if not _are_independent([first, second]):
        raise NoRule("multiplies values that depend on the same weights in different ways")
    if is_gated := first.is_random and second.is_random:
        first.require_wide()
    node = nodes.Product((first.node, second.node), first.node.places)
    return _joined(
        node, [first, second], not is_gated and (first.is_gaussian or second.is_gaussian)
    )
