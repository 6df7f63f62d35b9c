"""A graph's values: first what belongs to each example, and then the kernel of each pair."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro.kernels import _even_cut
from repro.networks._limit import nodes
from repro.networks._limit.nodes import Covariance, Linear, Moments, Node, Pooled, Sides
from repro.networks._limit.pairings import AllPlaces, EqualPlaces, Slab
from repro.networks._plan import plan

Kind: TypeAlias = Literal["ntk", "nngp"]
Request: TypeAlias = tuple[Covariance, bool]  # a node, and whether all its places are paired
OfExamples: TypeAlias = Mapping[Node, Any]  # each node's side, as (…, places, n)

_SLABS_FROM = 200  # places
_LANES = 32  # pairs side by side that fill the vector registers
_TABULATED_GAIN = 32  # so many times larger blocks share a series' coefficients


def _ancestors(last: Node, inputs: Callable[[Any], list]) -> list[Any]:
    """It and all that it depends on, each after its inputs."""
    found, pending = {last: None}, [last]
    while pending:
        news = dict.fromkeys(each for each in inputs(pending.pop()) if each not in found)
        found |= news
        pending += news
    return sorted(found, key=lambda each: (each[0] if isinstance(each, tuple) else each).depth)


def _goes_by_slabs(node: Covariance) -> bool:
    return bool(node.grid) and node.places >= _SLABS_FROM


def _is_summed_by_slabs(node: Covariance) -> bool:
    return isinstance(node, Pooled) and node.is_global and _goes_by_slabs(node.inputs[0])


def _needs(request: Request) -> list[Request]:
    node, is_full = request
    if _is_summed_by_slabs(node) or (is_full and _goes_by_slabs(node)):
        return []
    is_full = (is_full and node.places > 1) or isinstance(node, Pooled)
    return [(each, is_full and each.places > 1) for each in node.wide_inputs]


class _Pairs:
    """The moments of the nodes for all pairs of two sets of examples."""

    def __init__(self, first: OfExamples, second: OfExamples, like: Array, alone: bool) -> None:
        """`like` has the shape (n1, n2) and the type. `alone` is an example with itself."""
        self._first, self._second, self._like, self._alone = first, second, like, alone
        self._known: dict[Request, Moments] = {}

    def whole(self, array: Any, places: int, pairing: EqualPlaces) -> Array:  # noqa: ANN401
        shape = places, pairing.partners(places), *self._like.shape
        return jnp.broadcast_to(jnp.asarray(array, self._like.dtype), shape)

    def _of(
        self, node: Covariance, pairing: EqualPlaces, second: OfExamples, inputs: list[Moments]
    ) -> Moments:
        if not isinstance(node, Linear):
            is_diagonal = self._alone and type(pairing) is EqualPlaces
            sides = Sides(pairing, self._first.get(node), second.get(node), is_diagonal)
            return node.moments(sides, *inputs)
        given = AllPlaces() if isinstance(node, Pooled) else pairing

        def mapped(array: Any) -> Any:  # noqa: ANN401
            is_zero = isinstance(array, float | int) and array == 0
            places = node.inputs[0].places
            return 0.0 if is_zero else node.mapped(pairing, self.whole(array, places, given))

        return Moments(*map(mapped, inputs[0]))

    def _by_slabs(self, last: Covariance, is_summed: bool) -> Moments:
        grid, region = last.grid or (), _ancestors(last, lambda node: node.wide_inputs)
        second = {
            node: jax.tree.map(lambda own: Slab.prepared(grid, own), self._second.get(node))
            for node in region
        }

        def slab(rows: Array) -> Moments:
            pairing, known = Slab(grid, rows), dict[Node, Moments]()
            for node in region:
                known[node] = self._of(node, pairing, second, [known[a] for a in node.wide_inputs])
            return Moments(*(self.whole(each, last.places, pairing) for each in known[last]))

        rows = jnp.arange(grid[0], dtype=jnp.int32)
        if not is_summed:
            return Moments(*(Slab.joined(grid, each) for each in jax.lax.map(slab, rows)))
        # Slabs are added entry by entry, which vectorises.
        zero = self.whole(0, last.places, Slab(grid, rows))
        totals = jax.lax.scan(
            lambda total, own: (jax.tree.map(jnp.add, total, slab(own)), None),
            Moments(zero, zero),
            rows,
        )[0]
        return Moments(*(each.sum(0).sum(0)[None, None] for each in totals))

    def moments(self, last: Covariance) -> Moments:
        """At equal places."""
        for request in _ancestors(
            (last, False),  # type: ignore[arg-type]
            lambda each: [] if each in self._known else _needs(each),
        ):
            node, is_full = request
            if request in self._known:
                continue
            if _is_summed_by_slabs(node):
                found = self._by_slabs(node.inputs[0], True)
            elif is_full and _goes_by_slabs(node):
                found = self._by_slabs(node, False)
            else:
                inputs = [self._known[each] for each in _needs(request)]
                found = self._of(
                    node, AllPlaces() if is_full else EqualPlaces(), self._second, inputs
                )
            self._known[request] = found
        return self._known[last, False]


class _Example:
    def __init__(self, order: list[Node], x: Array) -> None:
        self.x, self.values, self.sides = x[None], dict[Node, Array](), dict[Node, Any]()
        columns: dict[Node, Any] = {}
        self._pairs = _Pairs(columns, columns, jnp.zeros((1, 1), x.dtype), alone=True)
        for node in order:
            if isinstance(node, nodes.Number):
                self.values[node] = node.value(self)
            elif isinstance(node, Covariance):
                side = self.sides[node] = node.side(self)
                columns[node] = jax.tree.map(lambda own: own[..., None], side)
                zeros = jnp.zeros(node.places, x.dtype)
                self.values[node] = node.mean(self, side) if node.has_mean else zeros

    def mean_square(self, node: Covariance) -> Array:
        found = self._pairs.moments(node).nngp
        return self._pairs.whole(found, node.places, EqualPlaces()).ravel()


class Graph:
    """All the nodes that lead to a network's output."""

    def __init__(self, output: Covariance) -> None:
        self._output, self.order = output, _ancestors(output, lambda node: node.inputs)
        self._requests = _ancestors((output, False), _needs)  # type: ignore[arg-type]

    @staticmethod
    def _elements(request: Request) -> tuple[int, int]:
        """For one pair: how many the node computes, and how many it holds at once."""
        node, is_full = request
        if _is_summed_by_slabs(node):
            pooled = node.inputs[0]
            return pooled.places**2, pooled.places * pooled.grid[1]
        return (node.places ** (1 + is_full),) * 2

    @cached_property
    def elements(self) -> int:
        """In the largest covariance of one pair."""
        return max(self._elements(each)[0] for each in self._requests)

    @cached_property
    def held(self) -> int:
        """How many of them are in memory at once."""
        return max(self._elements(each)[1] for each in self._requests)

    @cached_property
    def is_tabulated(self) -> bool:
        activations = [node for node in self.order if isinstance(node, nodes.Activation)]
        return any(each.expectations.is_tabulated for each in activations)

    @cached_property
    def can_fail(self) -> bool:
        """Whether an example can lie outside a table of expectations or of embeddings."""
        looks_up = any(isinstance(node, nodes.Parameter) and node.inputs for node in self.order)
        return looks_up or self.is_tabulated

    def _pairs_at_once(self) -> int:
        block = plan().covariance_block * (_TABULATED_GAIN if self.is_tabulated else 1)
        pairs = block // self.held
        return pairs if pairs >= _LANES // 2 else 1

    def sides(self, x: Array) -> list[Any]:
        """What each node needs to know of each example, as (n, …, places)."""

        def of_one(example: Array) -> list[Any]:
            found = _Example(self.order, example).sides
            return [found.get(node) for node in self.order]

        if self._pairs_at_once() == 1:
            return jax.lax.map(of_one, x)
        return jax.vmap(of_one)(x)

    def kernel(self, kind: Kind, first: list[Any], second: list[Any]) -> Array:
        """The matrix of two sets of `sides`, in blocks of pairs that stay in cache."""
        like = [jax.tree.leaves(each)[0] for each in (first, second)]
        pairs = self._pairs_at_once()
        columns = _even_cut(len(like[1]), max(math.isqrt(pairs), min(pairs, _LANES)))
        rows = _even_cut(len(like[0]), pairs // columns.size)

        def blocks(cut: Any, sides: list[Any]) -> list[Any]:  # noqa: ANN401
            return jax.tree.map(lambda own: jnp.moveaxis(cut.blocks(own), 1, -1), sides)

        def block(left: list[Any], right: list[Any]) -> Array:
            left_sides, right_sides = (dict(zip(self.order, a, strict=True)) for a in (left, right))
            shaped = jnp.zeros((rows.size, columns.size), like[0].dtype)
            found = _Pairs(left_sides, right_sides, shaped, alone=False)
            return found.whole(getattr(found.moments(self._output), kind), 1, EqualPlaces())[0, 0]

        right_blocks = blocks(columns, second)
        tiles = jax.lax.map(
            lambda left: jax.lax.map(lambda right: block(left, right), right_blocks),
            blocks(rows, first),
        )
        whole = tiles.swapaxes(1, 2).reshape(len(tiles) * rows.size, -1)
        return whole[: rows.rows, : columns.rows]
