"""Flax's NNX modules. "params" is their `nnx.State` of parameters, and "state" is all the rest."""

import sys
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core.types import PyTree
from repro.networks._pair import (
    NO_OPTIONS,
    Adapted,
    Keys,
    Network,
    Options,
    Pair,
    Static,
    Variables,
    one_key,
    parameters_of,
    switches,
)
from repro.networks._program.fingerprint import is_key


def _bits(leaf: Array) -> Array:
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


@dataclass(frozen=True)
class Nnx(Pair):
    graph: Static
    trees: Static  # the structures of the parameters and of the rest
    leaves: tuple[tuple[jax.ShapeDtypeStruct, ...], ...]
    title: str
    has_statistics: bool
    draws_weights = False

    @property
    def name(self) -> str:
        return self.title

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        def zeros() -> Variables:
            params, rest = ([_bits(jnp.zeros_like(a)) for a in each] for each in self.leaves)
            return {"params": self.trees.value[0].unflatten(params), "state": rest}

        return held or zeros()

    def _module(self, variables: Variables, key: Array | None = None) -> Any:  # noqa: ANN401, NNX may not import
        """With a key, its random streams start from that, so that a run's seed decides them."""
        from flax import nnx

        def typed(index: int, leaf: Array, like: jax.ShapeDtypeStruct) -> Array:
            if not is_key(like):
                return leaf
            if key is None:
                return jax.random.wrap_key_data(leaf)
            return jax.random.split(jax.random.fold_in(key, index), like.shape)

        rest = map(typed, range(len(self.leaves[1])), variables["state"], self.leaves[1])
        return nnx.merge(
            self.graph.value, variables["params"], self.trees.value[1].unflatten(rest), copy=True
        )

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        from flax import nnx

        module = self._module(variables, key := one_key(keys))
        if not training:
            module.eval()
        arguments = switches(module, training, options)
        if "rngs" in parameters_of(module) and key is not None:
            arguments.setdefault("rngs", nnx.Rngs(key))
        # What the call sows is a log. The streams stay as they are, since each call has its key.
        before = nnx.to_flat_state(nnx.state(module, nnx.Not(nnx.Param)))
        outputs, after = module(x, **arguments), dict(nnx.to_flat_state(nnx.state(module)))
        streams = dict(nnx.to_flat_state(nnx.state(module, nnx.RngState)))
        news = [
            None if path in streams else leaf
            for path, _ in before
            for leaf in jax.tree.leaves(after[path])
        ]
        return outputs, {
            "state": [
                old if new is None else new
                for old, new in zip(variables["state"], news, strict=True)
            ]
        }

    def normalises_batches(self, variables: Variables) -> bool:
        return self.has_statistics

    def variables_of(self, given: PyTree) -> Variables:
        return ((found := adapted(given)) and found.held) or given

    def trained(self, network: Network, variables: Variables) -> Network:
        return self._module(variables)


def adapted(network: Network) -> Adapted | None:
    nnx = sys.modules.get("flax.nnx")
    if not (nnx and isinstance(network, nnx.Module)):
        return None
    graph, params, rest = nnx.split(network, nnx.Param, ...)
    leaves, trees = zip(*map(jax.tree.flatten, (params, rest)), strict=True)
    shapes = tuple(
        tuple(jax.ShapeDtypeStruct(np.shape(a), jnp.result_type(a)) for a in each)
        for each in leaves
    )
    has_statistics = bool(jax.tree.leaves(nnx.state(network, nnx.BatchStat)))
    pair = Nnx(Static(graph), Static(trees), shapes, type(network).__name__, has_statistics)
    return Adapted(
        pair, {"params": trees[0].unflatten(leaves[0]), "state": list(map(_bits, leaves[1]))}
    )
