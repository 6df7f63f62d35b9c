"""The graph that a network's kernel is computed by.

A `Covariance` stands for a wide value. It gives the value's second moment K and its tangent kernel
Θ between two examples, averaged over the channels. A `Number` is a finite array of one example.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import xla
from repro.kernels import _Expectations
from repro.networks._limit.pairings import Axis, EqualPlaces, pooled, taken
from repro.networks._program import fingerprint, walk

Grid: TypeAlias = tuple[int, ...]
ANY_GRID: Grid = ()


class Moments(NamedTuple):
    nngp: Any  # an array, or a number
    ntk: Any


class Example(Protocol):
    """What is known of one example."""

    x: Array
    values: dict["Node", Array]  # of the numbers, and the means (places,) of wide values

    def mean_square(self, node: "Covariance") -> Array: ...


class Sides(NamedTuple):
    """A node's `side` for the two sets of examples."""

    pairing: EqualPlaces
    first: Any
    second: Any
    is_diagonal: bool = False  # each example and place is paired with itself

    @property
    def both(self) -> tuple[Any, Any]:
        return (
            jax.tree.map(self.pairing.left, self.first),
            jax.tree.map(self.pairing.right, self.second),
        )


@dataclass(eq=False)
class Node:
    """Nodes that compute the same are equal, and so are computed once."""

    inputs: tuple[Any, ...]

    def __post_init__(self) -> None:
        pieces: list[str | np.ndarray] = [type(self).__name__]
        for each in dataclasses.fields(self)[1:]:
            if each.compare:
                value = getattr(self, each.name)
                pieces.append(value if isinstance(value, np.ndarray) else repr(value))
        self.signature: str = fingerprint.of_pieces([*pieces, *(a.signature for a in self.inputs)])
        self.depth: int = 1 + max((each.depth for each in self.inputs), default=0)

    def __hash__(self) -> int:
        return hash(self.signature)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self.signature == other.signature

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class Number(Node):
    def value(self, example: Example) -> Array:
        """By default it is the example itself, as a batch of one."""
        return example.x


@dataclass(eq=False, repr=False)
class Constant(Number):
    array: np.ndarray

    def value(self, example: Example) -> Array:
        return jnp.asarray(self.array.astype(jax.dtypes.canonicalize_dtype(self.array.dtype)))


def _replayed(equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
    """In the precision of the moment, though it was traced in float64."""
    if equation.primitive.name.startswith("custom_"):
        return walk.interpreted(walk.inner(equation)[0], operands, _replayed)
    settings = {
        name: jax.dtypes.canonicalize_dtype(each) if isinstance(each, np.dtype) else each
        for name, each in equation.params.items()
    }
    types = [jax.dtypes.canonicalize_dtype(each.aval.dtype) for each in equation.invars]
    return walk.applied(equation.replace(params=settings), list(map(jnp.asarray, operands, types)))


@dataclass(eq=False, repr=False)
class Computed(Number):
    operation: str
    result: int
    equation: walk.JaxprEqn = field(compare=False)

    def value(self, example: Example) -> Array:
        return _replayed(self.equation, [example.values[each] for each in self.inputs])[self.result]


@dataclass(eq=False, repr=False)
class Average(Number):
    """A sum over the channels of one wide value, or of its square, is its expectation."""

    places: np.ndarray  # (…, distinct places in a sum)
    counts: np.ndarray  # of the channels at each
    is_of_squares: bool

    def value(self, example: Example) -> Array:
        (wide,) = self.inputs
        each = example.mean_square(wide) if self.is_of_squares else example.values[wide]
        return (self.counts.astype(each.dtype) * each[self.places.astype(np.int32)]).sum(-1)


@dataclass(eq=False, repr=False)
class Multiple(Number):
    """The product of its inputs and a factor."""

    factor: float
    shape: tuple[int, ...]

    def value(self, example: Example) -> Array:
        start = jnp.full(self.shape, self.factor, example.x.dtype)
        return math.prod((example.values[each] for each in self.inputs), start=start)


@dataclass(eq=False, repr=False)
class Total(Number):
    def value(self, example: Example) -> Array:
        return sum(example.values[each] for each in self.inputs)  # type: ignore[return-value]


@dataclass(eq=False, repr=False)
class Covariance(Node):
    places: int

    def __post_init__(self) -> None:
        super().__post_init__()
        self.wide_inputs = [each for each in self.inputs if isinstance(each, Covariance)]
        self.has_mean: bool = self._has_mean()
        grids = {self._own_grid(), *(each.grid for each in self.wide_inputs)} - {ANY_GRID}
        # That on which it and all its ancestors can be computed slab by slab, if there is one.
        self.grid: Grid | None = None if len(grids) > 1 else next(iter(grids), ANY_GRID)

    def _has_mean(self) -> bool:
        return any(each.has_mean for each in self.wide_inputs)

    def _own_grid(self) -> Grid | None:
        return ANY_GRID

    def side(self, example: Example) -> Any:  # noqa: ANN401
        """What its `moments` need to know of each example: arrays (…, places)."""
        return None

    def mean(self, example: Example, side: Any) -> Array:  # noqa: ANN401
        """(places,). It is asked for only if it `has_mean`."""
        raise NotImplementedError

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        raise NotImplementedError


def _entries(example: Example, node: Number, indices: np.ndarray) -> Array:
    return example.values[node].ravel()[indices.astype(np.int32)].astype(example.x.dtype)


@dataclass(eq=False, repr=False)
class Input(Covariance):
    """A finite array as a layer sees it: K is the sum over its channels."""

    indices: np.ndarray  # (channels, places)

    def side(self, example: Example) -> Array:
        return _entries(example, self.inputs[0], self.indices)

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        if self.places == 1:
            return Moments(sides.pairing.inner(sides.first, sides.second), 0.0)
        return Moments(xla.stored(sides.pairing.inner, sides.first, sides.second), 0.0)


@dataclass(eq=False, repr=False)
class Fixed(Covariance):
    """A finite number for each place, which all channels share."""

    indices: np.ndarray
    is_inverted: bool

    def _has_mean(self) -> bool:
        return True

    def side(self, example: Example) -> Array:
        own = _entries(example, self.inputs[0], self.indices)
        return 1 / own if self.is_inverted else own

    def mean(self, example: Example, side: Array) -> Array:
        return side

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        return Moments(jnp.multiply(*sides.both), 0.0)


@dataclass(eq=False, repr=False)
class Parameter(Covariance):
    """A bias, a scale or an embedding. Its input, if any, says which row each place has."""

    centre: float
    variance: float
    rate: float  # its own tangent kernel
    key: str

    def _has_mean(self) -> bool:
        return self.centre != 0

    def side(self, example: Example) -> Array | None:
        return _entries(example, self.inputs[0], np.arange(self.places)) if self.inputs else None

    def mean(self, example: Example, side: Array | None) -> Array:
        return jnp.full(self.places, self.centre, example.x.dtype)

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        # A token that the embedding does not know is NaN, and stays so.
        same = 1 - jnp.minimum(abs(jnp.subtract(*sides.both)), 1) if self.inputs else 1.0
        return Moments(self.centre**2 + self.variance * same, self.rate * same)


@dataclass(eq=False, repr=False)
class Layer(Covariance):
    """A product with fresh weights. Its input is summed, and not averaged, over the fan-in."""

    variance: float
    rate: float
    key: str

    def _has_mean(self) -> bool:
        return False

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        ((nngp, ntk),) = inputs
        return Moments(self.variance * nngp, self.variance * ntk + self.rate * nngp)


@dataclass(eq=False, repr=False)
class Activation(Covariance):
    function: str
    expectations: _Expectations = field(compare=False)

    def _has_mean(self) -> bool:
        return True

    def _own_grid(self) -> Grid | None:
        return None if self.expectations.is_tabulated else ANY_GRID

    def side(self, example: Example) -> Array:
        variance = example.mean_square(self.inputs[0])
        is_blank = variance <= 0
        std = jnp.where(is_blank, 0, jnp.sqrt(jnp.where(is_blank, 1, variance)))
        return jnp.where(std > self.expectations.largest_std, jnp.nan, std)

    def mean(self, example: Example, side: Array) -> Array:
        return self.expectations.means(side)[0]

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        ((nngp, ntk),) = inputs
        if sides.is_diagonal:
            return Moments(self.expectations.mean_square(sides.both[0]), 0.0)

        def through(nngp: Array) -> Moments:
            values, slopes = self.expectations.products(*sides.both, nngp)
            return Moments(values, slopes * ntk)

        return xla.stored(through, jnp.asarray(nngp, sides.first.dtype))


@dataclass(eq=False, repr=False)
class Mixture(Covariance):
    """The weighted sums of its inputs' K and Θ, as for channels that lie side by side."""

    shares: tuple[float, ...]
    rates: tuple[float, ...]

    def _has_mean(self) -> bool:
        return False

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        return Moments(
            sum(share * each.nngp for share, each in zip(self.shares, inputs, strict=True)),
            sum(rate * each.ntk for rate, each in zip(self.rates, inputs, strict=True)),
        )


@dataclass(eq=False, repr=False)
class Sum(Mixture):
    """A linear combination of independent values."""

    factors: tuple[float, ...]

    def _has_mean(self) -> bool:
        return Covariance._has_mean(self)

    def _means(self, example: Example) -> list[Array]:
        terms = zip(self.factors, self.inputs, strict=True)
        return [factor * example.values[each] for factor, each in terms if each.has_mean]

    def side(self, example: Example) -> list[Array] | None:
        return means if len(means := self._means(example)) > 1 else None

    def mean(self, example: Example, side: object) -> Array:
        return sum(self._means(example))  # type: ignore[return-value]

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        nngp, ntk = super().moments(sides, *inputs)
        left, right = (enumerate(each or ()) for each in sides.both)
        others = list(right)
        return Moments(nngp + sum(a * b for i, a in left for j, b in others if i != j), ntk)


@dataclass(eq=False, repr=False)
class Product(Covariance):
    """That of two independent values."""

    def _has_mean(self) -> bool:
        return all(each.has_mean for each in self.inputs)

    def mean(self, example: Example, side: None) -> Array:
        return jnp.multiply(*(example.values[each] for each in self.inputs))

    def moments(self, sides: Sides, *inputs: Moments) -> Moments:
        first, second = inputs
        return Moments(first.nngp * second.nngp, first.ntk * second.nngp + first.nngp * second.ntk)


class Linear(Covariance):
    """A map of the places, which acts on K and Θ alike."""

    def _own_grid(self) -> Grid | None:
        return None

    def mapped(self, pairing: EqualPlaces, array: Array) -> Array:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class Gathered(Linear):
    """The sum over groups of channels, each of which sees the places through a map of its own."""

    maps: np.ndarray  # (groups, places)
    counts: np.ndarray

    def mean(self, example: Example, side: None) -> Array:
        """It has a meaning only for one map."""
        return taken(example.values[self.inputs[0]], self.maps[0])

    def mapped(self, pairing: EqualPlaces, array: Array) -> Array:
        return pairing.gathered(array, self.maps, self.counts)


@dataclass(eq=False, repr=False)
class Taps(Linear):
    """The sum over the taps of a convolution."""

    axes: tuple[Axis, ...]

    def _has_mean(self) -> bool:
        return False

    def _own_grid(self) -> Grid | None:
        is_of_shifts = len(self.axes) == 2 and all(each.is_shift for each in self.axes)
        return tuple(each.size for each in self.axes) if is_of_shifts else None

    def mapped(self, pairing: EqualPlaces, array: Array) -> Array:
        (source,) = self.inputs
        if type(source) is Mixture and len(source.inputs) == 1:  # a factor costs little
            (source,) = source.inputs
        if not isinstance(source, Activation | Input):
            array = xla.stored(jnp.asarray, array)
        return pairing.convolved(array, self.axes)


@dataclass(eq=False, repr=False)
class Pooled(Linear):
    """Sums over places. It alone needs the covariances of different places."""

    pools: np.ndarray  # (places, summands)

    @property
    def is_global(self) -> bool:
        return np.array_equal(np.sort(self.pools), [np.arange(self.inputs[0].places)])

    def mean(self, example: Example, side: None) -> Array:
        return pooled(example.values[self.inputs[0]], self.pools)

    def mapped(self, pairing: EqualPlaces, array: Array) -> Array:
        both = pooled(pooled(array, self.pools), self.pools, 1)
        if pairing.partners(self.places) == self.places:
            return both
        return both[np.arange(self.places), np.arange(self.places)][:, None]
