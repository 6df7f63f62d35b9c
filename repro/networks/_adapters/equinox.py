"""Equinox's modules, which take one example, alone or as a tuple (module, state).

"params" is the module filtered to its floating arrays. "buffers" are its other arrays, and "state"
has the values of its stateful layers.
"""

import sys
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import InputError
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


def _layers(module: PyTree, kind: type) -> list[Any]:
    found = jax.tree.leaves(module, is_leaf=lambda node: isinstance(node, kind))
    return [node for node in found if isinstance(node, kind)]


def _starting_at(module: PyTree, values: list[PyTree]) -> PyTree:
    """The module, whose stateful layers have these initial values."""
    import equinox as eqx

    pending, kind = iter(values), eqx.nn.StateIndex

    def replaced(node: PyTree) -> PyTree:
        if not isinstance(node, kind):
            return node
        return eqx.tree_at(
            lambda each: each.init, node, next(pending), is_leaf=lambda part: part is node.init
        )

    return jax.tree.map(replaced, module, is_leaf=lambda node: isinstance(node, kind))


@dataclass(frozen=True)
class Equinox(Pair):
    skeleton: Static  # the flattened module without its arrays
    shapes: Static  # the flattened shapes of its variables
    is_tuple: bool
    draws_weights = False

    def __reduce__(self) -> tuple:
        """As trees, since Equinox's flattened structures do not survive pickling."""
        trees = (
            tree.unflatten(leaves) for leaves, tree in (self.skeleton.value, self.shapes.value)
        )
        return _of_trees, (*trees, self.is_tuple)

    @property
    def name(self) -> str:
        return type(self._skeleton()).__name__

    def _skeleton(self) -> PyTree:
        leaves, tree = self.skeleton.value
        return tree.unflatten(leaves)

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        leaves, tree = self.shapes.value
        return held or tree.unflatten(map(jnp.zeros_like, leaves))

    def _module(self, variables: Variables) -> PyTree:
        import equinox as eqx

        module = eqx.combine(variables["params"], variables["buffers"], self._skeleton())
        return _starting_at(module, variables["state"])

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        import equinox as eqx

        module, key = self._module(variables), one_key(keys)
        module = module if training else eqx.nn.inference_mode(module)
        indices, arguments = _layers(module, eqx.nn.StateIndex), switches(module, training, options)
        if "inference" in arguments and parameters_of(module)["inference"].default is None:
            del arguments["inference"]  # its layers then go by their own mode

        def of_one(example: Array, own: Array | None) -> tuple[Array, list[PyTree]]:
            given = arguments | ({"key": own} if "key" in parameters_of(module) else {})
            if not indices:
                return module(example, **given), []
            output, state = module(example, eqx.nn.State(module), **given)
            return output, list(map(state.get, indices))

        axes = [layer.axis_name for layer in _layers(module, eqx.nn.BatchNorm)]
        batched = jax.vmap(of_one, out_axes=(0, None), axis_name=axes[0] if axes else "batch")
        outputs, state = batched(x, None if key is None else jax.random.split(key, len(x)))
        return outputs, {"state": state}

    def normalises_batches(self, variables: Variables) -> bool:
        import equinox as eqx

        return bool(_layers(self._skeleton(), eqx.nn.BatchNorm))

    def variables_of(self, given: PyTree) -> Variables:
        return ((found := adapted(given)) and found.held) or given

    def trained(self, network: Network, variables: Variables) -> Network:
        import equinox as eqx

        module = self._module(variables)
        return (eqx.nn.delete_init_state(module), eqx.nn.State(module)) if self.is_tuple else module


def _of_trees(skeleton: PyTree, shapes: PyTree, is_tuple: bool) -> Equinox:
    flat = [
        Static((tuple(leaves), tree)) for leaves, tree in map(jax.tree.flatten, (skeleton, shapes))
    ]
    return Equinox(flat[0], flat[1], is_tuple)


def adapted(network: Network) -> Adapted | None:
    eqx, is_tuple = sys.modules.get("equinox"), isinstance(network, tuple) and len(network) == 2
    module, state = network if is_tuple else (network, None)
    if not (
        eqx and isinstance(module, eqx.Module) and (not is_tuple or isinstance(state, eqx.nn.State))
    ):
        return None
    indices = _layers(module, eqx.nn.StateIndex)
    if not all(jax.tree.leaves(each.init) for each in indices) and not is_tuple:
        raise InputError(
            f"{type(module).__name__} has lost its state. Give the tuple (module, state) that "
            "eqx.nn.make_with_state returns."
        )
    values = [state.get(each) if state is not None else each.init for each in indices]
    arrays, skeleton = eqx.partition(_starting_at(module, [None] * len(indices)), eqx.is_array)
    params, buffers = eqx.partition(arrays, eqx.is_inexact_array)
    held = {"params": params, "buffers": buffers, "state": values}
    shapes = jax.tree.map(lambda a: jax.ShapeDtypeStruct(jnp.shape(a), jnp.result_type(a)), held)
    return Adapted(_of_trees(skeleton, shapes, is_tuple), held)
