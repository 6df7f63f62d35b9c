"""A network for examples of one shape: its pair of functions, its sizes, and its plan."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro._core import checks
from repro._core.types import Floats, PyTree
from repro.errors import InputError, ReproError
from repro.networks import _stepwise as stepwise
from repro.networks._adapters import adapt
from repro.networks._pair import Keys, Network, Pair, Variables, state_of
from repro.networks._plan import Plan, plan
from repro.networks._program import sizes, walk
from repro.networks._program.sizes import Sizes

Outputs: TypeAlias = Float[Array, "n outputs"]

_TRIAL_ROWS = 37  # so odd a number that an axis of this length runs over the examples


def _is_float(array: Array) -> bool:
    return jnp.issubdtype(jnp.result_type(array), jnp.floating)


def _cast(variables: Variables, dtype: str | type) -> Variables:
    return jax.tree.map(lambda a: a.astype(dtype) if _is_float(a) else a, variables)


def _streams(key: Array) -> Keys:
    return {"params": key, "dropout": key}


def _size(tree: PyTree) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(tree))


@dataclass(frozen=True)
class Model:
    pair: Pair
    input_shape: tuple[int, ...]
    takes_integers: bool = False
    sizes: Sizes = field(default_factory=Sizes)
    is_random: bool = False  # in training
    plan: Plan = field(default_factory=Plan)

    @staticmethod
    def of(network: Network, input_shape: tuple[int, ...]) -> "Model":
        return _tried(adapt(network).pair, tuple(input_shape))

    @property
    def name(self) -> str:
        return self.pair.name

    @property
    def normalises_batches(self) -> bool:
        return self.pair.normalises_batches(shapes_of(self.unplanned()))

    def planned(self, runs: int = 1, rows_per_step: int = 1) -> "Model":
        return replace(self, plan=plan(self.sizes, runs, rows_per_step))

    def unplanned(self) -> "Model":
        return replace(self, plan=Plan())

    def _after_trial(self) -> "Model":
        key = jax.eval_shape(jax.random.key, 0)
        x, shapes = (
            jax.eval_shape(partial(self.zeros, _TRIAL_ROWS)),
            jax.eval_shape(self.initial, 0),
        )
        if not _size(shapes.get("params")):
            raise InputError(f'{self.name} has no "params" to train.')
        if not all(jnp.issubdtype(a.dtype, jnp.inexact) for a in jax.tree.leaves(shapes["params"])):
            raise InputError(
                f"Some params of {self.name} are integers, which have no gradient. Take them out."
            )
        program, outputs = jax.make_jaxpr(
            lambda key, variables, x: self.in_training(variables, x, key)[0], return_shape=True
        )(key, shapes, x)
        used, inputs_used = walk.pruned(program)
        layers = sizes.layers(used, _TRIAL_ROWS)
        found = Sizes(
            outputs.shape[1],
            _size(shapes["params"]),
            _size(shapes),
            max(layers, default=1),
            sum(layers),
            sizes.convolves(used),
        )
        return replace(self, sizes=found, is_random=inputs_used[0])

    def zeros(self, rows: int) -> Array:
        return jnp.zeros((rows, *self.input_shape), jnp.int32 if self.takes_integers else float)

    def inputs(self, x: Floats) -> np.ndarray:
        """Checked examples in the type that the module takes."""
        if self.takes_integers and (odd := (x != x.round()) | (x < 0) | (x >= 2**31)).any():
            raise InputError(
                f"{self.name} takes whole numbers from 0 on as inputs; got {x[odd][0]:g}."
            )
        return x.astype(np.int32) if self.takes_integers else x

    def require_finite(self, name: str, outputs: np.ndarray) -> None:
        """Refuse outputs (rows, …) with a NaN, which `argmax` would take for the first class."""
        bad = ~np.isfinite(outputs).all(tuple(range(1, outputs.ndim)))
        if bad.any():
            cause = "a token that it does not know" if self.takes_integers else "too large a value"
            raise InputError(
                f"{self.name} gives NaN or infinity for row {bad.argmax()} of "
                f"{name} ({bad.sum()} rows in all). Look there for {cause}, or for a value outside "
                "the domain of one of its functions."
            )

    def initial(
        self, seed: Array | int, example: Array | None = None, held: Variables | None = None
    ) -> Variables:
        """What the network draws from this seed on one example, or else the weights it held."""
        x = self.zeros(1) if example is None else example
        drawn = self.pair.init(_streams(jax.random.key(seed)), x, held)
        return _cast(jax.tree.map(jnp.asarray, drawn), float)

    def shaped(self, variables: Variables) -> Variables:
        """The variables in the network's own structure. Others are refused."""
        like = shapes_of(self.unplanned())
        ours, theirs = (
            {jax.tree_util.keystr(path): np.shape(a) for path, a in jax.tree.leaves_with_path(tree)}
            for tree in (like, variables)
        )
        for path in [*ours, *theirs]:
            if ours.get(path) != theirs.get(path):
                raise InputError(
                    "variables must be what the network's `init` returns, or a History's `params`: "
                    f"variables{path} should have shape {ours.get(path)}; got {theirs.get(path)}."
                )
        return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(variables))

    def checked(self, variables: Variables, dtype: str) -> Variables:
        """A checked copy of the caller's variables."""
        given = jax.tree.map(np.array, self.shaped(variables))
        for leaf in filter(_is_float, jax.tree.leaves(given)):
            checks.finite("variables", leaf)
        return _cast(given, dtype)

    def _called(
        self, variables: Variables, x: Array, key: Array | None, training: bool
    ) -> tuple[Outputs, Variables]:
        keys = _streams(jax.random.key(0) if key is None else key)
        inputs = stepwise.split_by_example(x) if self.plan.splits_batches else x
        outputs, state = self.pair.apply(variables, inputs, keys, training)
        state = jax.tree.map(
            lambda new, old: jnp.asarray(new, old.dtype), state, state_of(variables)
        )
        return outputs.reshape(len(x), -1), variables | state

    def in_training(
        self, variables: Variables, x: Array, key: Array | None = None
    ) -> tuple[Outputs, Variables]:
        """f(x) in training mode, and the variables with the statistics that the call updated."""
        return self._called(variables, x, key, True)

    def in_evaluation(self, variables: Variables, x: Array) -> Outputs:
        return self._called(variables, x, None, False)[0]

    @stepwise.compiled(0)
    def _evaluate(self, variables: Variables, x: Array, rows: Array | None = None) -> Outputs:
        outputs = self.in_evaluation(variables, x if rows is None else x[rows])
        return stepwise.gathered(outputs) if self.plan.splits_batches else outputs

    @property
    def _rows_per_block(self) -> int:
        return max(4, self.plan.rows_block // self.sizes.widest_layer)

    @property
    def most_rows_at_once(self) -> int:
        """In a prediction. A compiled loop over a few blocks is not worth its compilation."""
        return self._rows_per_block * (1 if self.plan.is_stepwise else 8)

    def predict(self, variables: Variables, x: Array) -> Outputs:
        """f(x) in evaluation mode, a block of rows at a time, so that the layers stay in cache."""
        size = self._rows_per_block
        if len(x) == 0:
            return jnp.zeros((0, self.sizes.outputs))
        if len(x) <= self.most_rows_at_once:
            return self._evaluate(variables, x)

        def block(given: tuple[Variables, Array], rows: Array) -> tuple[tuple, Outputs]:
            return given, self._evaluate(*given, rows)

        rows = jnp.minimum(jnp.arange(len(x) + -len(x) % size), len(x) - 1).reshape(-1, size)
        return stepwise.scan(block, (variables, x), rows)[1].reshape(-1, self.sizes.outputs)[
            : len(x)
        ]

    def settled(self, variables: Variables, x: Array) -> Variables:
        """The variables, with each running average at its limit under repeated training on x."""
        others = state_of(variables)
        if not jax.tree.leaves(others):
            return variables

        def update(others: Variables) -> Variables:
            new = self.in_training(variables | others, x)[1]
            return {name: new[name] for name in others}

        def nudged(old: Array, new: Array) -> Array:
            # Only what changes: a constant that feeds a statistic would pass for its momentum.
            return old + (new != old) * (1 + abs(old) + 100 * abs(new)) if _is_float(old) else old

        def limit(old: Array, new: Array, far: Array, from_far: Array) -> Array:
            if not _is_float(old):
                return old
            momentum = (from_far - new) / jnp.where(far == old, 1, far - old)
            return jnp.where(momentum < 1 - 1e-6, old + (new - old) / (1 - momentum), old)

        # An average is affine in its last value, though a library may hide that from autodiff.
        far = jax.tree.map(nudged, others, new := update(others))
        return variables | jax.tree.map(limit, others, new, far, update(far))


@lru_cache(256)
def shapes_of(model: Model) -> Variables:
    return jax.eval_shape(model.initial, 0)


@lru_cache(256)
def _tried(pair: Pair, shape: tuple[int, ...]) -> Model:
    """Inputs are floats, unless the network takes only integers, as an embedding does."""
    failures = []
    for takes_integers in (False, True):
        try:
            return Model(pair, shape, takes_integers)._after_trial()
        except ReproError:
            raise
        except Exception as error:  # each library has kinds of its own
            failures.append(error)
    raise InputError(
        f"{pair.name} cannot be called on examples of shape {shape}: {failures[0]} Reshape x, "
        "whose first axis runs over the examples."
    ) from failures[0]


def looks_up_inputs(network: Network, shape: tuple[int, ...]) -> bool:
    """Tell whether a network takes its inputs as codes, which must not be rescaled.

    Args:
        network: Any that the trainers take.
        shape: That of one example.

    Returns:
        True for a network of tokens, and for a `Spiked` one that knows its points.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import looks_up_inputs
        >>> looks_up_inputs(nn.Dense(1), (3,))
        False
    """
    model = Model.of(network, shape)
    if model.takes_integers or model.pair.looks_up_inputs:
        return True

    def change(move: Array, variables: Variables) -> Array:
        return jax.jvp(lambda x: model.in_training(variables, x)[0], (model.zeros(2),), (move,))[1]

    # A module that casts floats to indices itself has no derivative in them.
    program = jax.make_jaxpr(change)(model.zeros(2), shapes_of(model))
    return not walk.pruned(program)[1][0]
