"""Any linen module, as the training loop sees it."""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.core import unfreeze
from flax.errors import FlaxError
from jax.extend.core import Jaxpr
from jax.interpreters.partial_eval import dce_jaxpr
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from repro._core import checks, cores
from repro._core.types import Floats, PyTree
from repro.errors import InputError
from repro.networks import _modes
from repro.networks._training import stepwise

Variables: TypeAlias = dict[str, PyTree]  # Flax's collections; only "params" is trained
Outputs: TypeAlias = Float[Array, "n outputs"]

_TRIAL_ROWS = 37  # so odd a number that an axis of this length runs over the examples


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(array.dtype, jnp.floating)


def _cast(variables: Variables, dtype: str | type) -> Variables:
    return jax.tree.map(lambda a: a.astype(dtype) if _is_float(a) else a, variables)


def _computed(program: Jaxpr, turns: int = 1) -> Iterator[tuple[tuple[int, ...], int]]:
    """The shape of each operation's result, and how many numbers it computes in all its turns."""
    for step in program.eqns:
        inner = [p for p in jax.tree.leaves(list(step.params.values())) if hasattr(p, "eqns")]
        for part in inner:
            yield from _computed(part, turns * step.params.get("length", 1))
        for result in [] if inner else step.outvars:
            shape = getattr(result.aval, "shape", ())
            yield shape, turns * math.prod(shape)


@dataclass(frozen=True)
class Model:
    """A module, and what a trial call has shown of it. Sizes count numbers."""

    network: nn.Module = field(compare=False)
    identity: Hashable  # what compiled code is filed under
    input_shape: tuple[int, ...]
    takes_integers: bool = False
    outputs: int = 0
    parameters: int = 0
    variables: int = 0  # in all collections
    widest_layer: int = 1
    all_layers: int = 1
    # All that a call computes, inside loops too: whatever the examples, and for each of them.
    fixed_work: int = 0
    work_per_row: int = 0
    is_random: bool = False
    convolves: bool = False
    normalises_batches: bool = False
    # The choices of `execution.planned`.
    is_stepwise: bool = False
    splits_batches: bool = False
    has_one_core: bool = False
    block_numbers: int = 2**17

    @staticmethod
    def of(network: nn.Module, input_shape: tuple[int, ...]) -> "Model":
        _modes.require_linen("network", network)
        try:
            hash(network)
        except TypeError:  # a field is a list or an array
            return _tried(Model(network, id(network), input_shape))
        return _tried(Model(network, network, input_shape))

    def _after_trial(self) -> "Model":
        key = jax.eval_shape(jax.random.key, 0)
        x = jax.eval_shape(partial(self.zeros, _TRIAL_ROWS))
        shapes = jax.eval_shape(self.initial, 0)
        parameters = sum(leaf.size for leaf in jax.tree.leaves(shapes.get("params")))
        if not parameters:
            raise InputError(f'{type(self.network).__name__} has no "params" to train.')
        program, outputs = jax.make_jaxpr(
            lambda key, variables, x: self.in_training(variables, x, key)[0], return_shape=True
        )(key, shapes, x)
        used, inputs_used = dce_jaxpr(program.jaxpr, [True])
        results = [getattr(v.aval, "shape", ()) for step in used.eqns for v in step.outvars]
        layers = [math.prod(shape) // _TRIAL_ROWS for shape in results if _TRIAL_ROWS in shape]
        computed = list(_computed(used))
        return replace(
            self,
            fixed_work=sum(count for shape, count in computed if _TRIAL_ROWS not in shape),
            work_per_row=sum(k // _TRIAL_ROWS for shape, k in computed if _TRIAL_ROWS in shape),
            outputs=outputs.shape[1],
            parameters=parameters,
            variables=sum(leaf.size for leaf in jax.tree.leaves(shapes)),
            widest_layer=max(layers, default=1),
            all_layers=sum(layers),
            is_random=inputs_used[0],
            convolves="conv_general_dilated" in str(used),
            normalises_batches="batch_stats" in shapes or "batch_stats" in shapes.get("start", ()),
        )

    def zeros(self, rows: int) -> Array:
        return jnp.zeros((rows, *self.input_shape), jnp.int32 if self.takes_integers else float)

    def inputs(self, x: Floats) -> np.ndarray:
        """Checked examples in the type that the module takes."""
        if self.takes_integers and (odd := (x != x.round()) | (x < 0) | (x >= 2**31)).any():
            raise InputError(
                f"{type(self.network).__name__} takes whole numbers from 0 on as inputs; got "
                f"{x[odd][0]:g}."
            )
        return x.astype(np.int32) if self.takes_integers else x

    def require_finite(self, name: str, outputs: np.ndarray) -> None:
        """Refuse outputs (rows, …) with a NaN, which `argmax` would take for the first class."""
        bad = ~np.isfinite(outputs).all(tuple(range(1, outputs.ndim)))
        if bad.any():
            cause = "a token that it does not know" if self.takes_integers else "too large a value"
            raise InputError(
                f"{type(self.network).__name__} gives NaN or infinity for row {bad.argmax()} of "
                f"{name} ({bad.sum()} rows in all). Look there for {cause}, or for a value outside "
                "the domain of one of its functions."
            )

    def initial(self, seed: Array | int, example: Array | None = None) -> Variables:
        """What `network.init` draws from this seed, on one example."""
        x = self.zeros(1) if example is None else example
        arguments = _modes.training_arguments(self.network)
        streams = dict.fromkeys(("params", "dropout"), jax.random.key(seed))
        with nn.intercept_methods(_modes.keeping_carries):
            drawn = self.network.init(streams, x, **arguments)  # type: ignore[arg-type]
        return _cast(unfreeze(drawn), float)  # type: ignore[arg-type]

    def initial_in_pieces(self, seed: np.uint32, example: ArrayLike) -> Variables:
        """`initial` in NumPy, run one operation at a time and without the call of the network."""
        traced = _initial.trace(self, seed, example)
        shapes, tree = jax.tree.flatten(traced.out_info)
        needed = dce_jaxpr(traced.jaxpr.jaxpr, [True] * len(shapes), instantiate=True)[0]
        leaves = jax.core.eval_jaxpr(needed, traced.jaxpr.consts, *jax.device_put((seed, example)))
        typed = (np.asarray(leaf, like.dtype) for leaf, like in zip(leaves, shapes, strict=True))
        return jax.tree.unflatten(tree, typed)

    def require_shapes(self, given: Mapping[str, PyTree]) -> None:
        """Refuse variables that are not shaped as `network.init` gives them."""
        ours, theirs = (
            {jax.tree_util.keystr(path): a.shape for path, a in jax.tree.leaves_with_path(tree)}
            for tree in (shapes_of(self), given)
        )
        for path in [*ours, *theirs]:
            if ours.get(path) != theirs.get(path):
                raise InputError(
                    "variables must be what `network.init` returns, or a History's `params`: "
                    f"variables{path} should have shape {ours.get(path)}; got {theirs.get(path)}."
                )

    def checked(self, variables: Mapping[str, PyTree], dtype: str) -> Variables:
        """A checked copy of the caller's variables."""
        given = jax.tree.map(np.array, unfreeze(variables))  # type: ignore[arg-type]
        self.require_shapes(given)
        for leaf in jax.tree.leaves(given):
            checks.finite("variables", leaf)
        return _cast(given, dtype)

    def in_training(
        self, variables: Variables, x: Array, key: Array | None = None
    ) -> tuple[Outputs, Variables]:
        """f(x) in training mode, and the variables with the statistics that the call updated."""
        key = jax.random.key(0) if key is None else key
        with nn.intercept_methods(_modes.keeping_carries), cores.others_busy(self.has_one_core):
            outputs, changed = self.network.apply(
                variables,
                stepwise.split_by_example(x) if self.splits_batches else x,
                rngs={"dropout": key, "params": key},  # Flax takes other streams from "params"
                mutable=[name for name in variables if name != "params"],
                **_modes.training_arguments(self.network),  # type: ignore[arg-type]
            )
        _modes.require_outputs(self.network, x, outputs)
        # A collection that `sow` lengthens at each call is a log, not state.
        carried = {
            name: jax.tree.map(lambda new, old: new.astype(old.dtype), values, variables[name])
            for name, values in changed.items()
            if len(jax.tree.leaves(values)) == len(jax.tree.leaves(variables[name]))
        }
        return outputs.reshape(len(x), -1), variables | carried

    @stepwise.compiled(0)
    def _evaluate(self, variables: Variables, x: Array, rows: Array | None = None) -> Outputs:
        with nn.intercept_methods(_modes.evaluating):
            outputs = self.in_training(variables, x if rows is None else x[rows])[0]
        return stepwise.gathered(outputs) if self.splits_batches else outputs

    def predict(self, variables: Variables, x: Array) -> Outputs:
        """f(x) in evaluation mode, a block of rows at a time, so that the layers stay in cache."""
        size = max(4, self.block_numbers // self.widest_layer)
        if len(x) == 0:
            return jnp.zeros((0, self.outputs))
        if len(x) <= (size if self.is_stepwise else 8 * size):
            return self._evaluate(variables, x)

        def block(given: tuple[Variables, Array], rows: Array) -> tuple[tuple, Outputs]:
            return given, self._evaluate(*given, rows)

        rows = jnp.minimum(jnp.arange(len(x) + -len(x) % size), len(x) - 1).reshape(-1, size)
        return stepwise.scan(block, (variables, x), rows)[1].reshape(-1, self.outputs)[: len(x)]

    def settled(self, variables: Variables, x: Array) -> Variables:
        """The variables, with each running average at its limit under repeated training on x."""
        others = {name: values for name, values in variables.items() if name != "params"}
        if not jax.tree.leaves(others):
            return variables

        def update(others: Variables) -> Variables:
            new = self.in_training(variables | others, x)[1]
            return {name: new[name] for name in others}

        def limit(old: Array, new: Array, momentum: Array) -> Array:
            if not _is_float(old):
                return old
            return jnp.where(momentum < 1, old + (new - old) / (1 - momentum), old)

        def nudge(old: Array, new: Array) -> ArrayLike:
            # Only what changes: a constant that feeds a statistic would pass for its momentum.
            return (
                (new != old).astype(old.dtype)
                if _is_float(old)
                else np.zeros(old.shape, jax.float0)
            )

        ones = jax.tree.map(nudge, others, update(others))
        return variables | jax.tree.map(limit, others, *jax.jvp(update, (others,), (ones,)))


@lru_cache(256)
def shapes_of(model: Model) -> Variables:
    return jax.eval_shape(model.initial, 0)


@lru_cache(256)
def _tried(model: Model) -> Model:
    """Inputs are floats, unless the module refuses them and takes integers, as `nn.Embed` does."""
    failures = []
    for takes_integers in (False, True):
        try:
            return replace(model, takes_integers=takes_integers)._after_trial()
        except InputError:
            raise
        except (TypeError, ValueError, IndexError, FlaxError) as error:
            failures.append(error)
    raise InputError(
        f"{type(model.network).__name__} cannot be called on examples of shape "
        f"{model.input_shape}: {failures[0]} Reshape x, whose first axis runs over the examples."
    ) from failures[0]


def looks_up_inputs(network: nn.Module, shape: tuple[int, ...]) -> bool:
    """Tell whether a network takes its inputs as codes, which must not be rescaled.

    Args:
        network: Any linen module.
        shape: That of one example.

    Returns:
        True for a network of tokens, and for a `Spiked` one that knows its points.

    Example:
        >>> looks_up_inputs(nn.Dense(1), (3,))
        False
    """
    model = Model.of(network, shape)
    if model.takes_integers or any(
        hasattr(m, "_sites") and m._sites for m in _modes.with_wrapped(network)
    ):
        return True

    def change(move: Array, variables: Variables) -> Array:
        return jax.jvp(lambda x: model.in_training(variables, x)[0], (model.zeros(2),), (move,))[1]

    # A module that casts floats to indices itself has no derivative in them.
    program = jax.make_jaxpr(change)(model.zeros(2), shapes_of(model))
    return not dce_jaxpr(program.jaxpr, [True])[1][0]


_initial = jax.jit(Model.initial, static_argnums=0)
