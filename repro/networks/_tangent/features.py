"""An example's gradient ∇f, in the form whose inner products are cheapest.

The gradient for a dense layer's matrix is Σ_t h_t δ_tᵀ, over the uses t of that matrix, with the
layer's inputs h and the gradients δ at its outputs. So its share of the kernel is
Σ_{t,s} ⟨h_t, h'_s⟩·⟨δ_t, δ'_s⟩, and no Jacobian is needed. All other parameters get theirs.
"""

import math
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.module import InterceptorContext
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Float

from repro.networks import _modes
from repro.networks._training.model import Model, Variables

_BLOCK_NUMBERS = 2**25  # in the features of one block, and in the products of two


class Features(NamedTuple):
    inputs: list[Float[Array, "n uses in"]]
    deltas: list[Float[Array, "n outputs uses out"]]
    jacobians: list[Float[Array, "n outputs size"]]


class Layout(NamedTuple):
    """How often an example uses each dense matrix, by its place among the leaves of "params"."""

    uses: dict[int, int]
    rows: int  # how many examples make a block
    numbers: int  # in the features of one example


def _is_real_layer(h: Array, matrix: Array, output: Array) -> bool:
    fits = (h.shape[-1], output.shape) == (len(matrix), (*h.shape[:-1], matrix.shape[1]))
    return fits and not any(map(jnp.iscomplexobj, (h, matrix, output)))


def _watched(
    model: Model,
    variables: Variables,
    leaves: list[Array],
    example: Array,
    nudges: dict[int, Array],
) -> tuple[Array, dict[int, list[Array]]]:
    """f(example) with the `nudges` added to dense layers' outputs, and those layers' inputs."""
    places, level = {id(leaf): i for i, leaf in enumerate(leaves)}, get_opaque_trace_state()
    inputs: dict[int, list[Array]] = {}

    def watch(
        call: Callable, arguments: tuple, options: dict, context: InterceptorContext
    ) -> object:
        output, layer = call(*arguments, **options), context.module
        if type(layer) is not nn.Dense or context.method_name != "__call__":
            return output
        if get_opaque_trace_state() != level:  # inside a loop or another transformation
            return output
        place, (h, *others) = (
            places.get(id(layer.get_variable("params", "kernel"))),
            (*arguments, *options.values()),
        )
        if place is None or others or not _is_real_layer(h, leaves[place], output):
            return output
        begin = sum(map(len, inputs.setdefault(place, [])))
        inputs[place].append(h.reshape(-1, h.shape[-1]))
        if place not in nudges:
            return output
        return output + nudges[place][begin : begin + len(inputs[place][-1])].reshape(output.shape)

    params = jax.tree.unflatten(jax.tree.structure(variables["params"]), leaves)
    with nn.intercept_methods(_modes.evaluating), nn.intercept_methods(watch):
        outputs = model.in_training(variables | {"params": params}, example[None])[0]
    return outputs[0], inputs


@partial(jax.jit, static_argnums=(0, 1))
@jax.default_matmul_precision("highest")
def _errors_of_the_shortcut(model: Model, uses: tuple[tuple[int, int], ...]) -> Array:
    """For each matrix, how far Σ h δᵀ is from its true gradient, at one irregular point."""

    def irregular(shape: tuple[int, ...]) -> Array:  # it compiles far faster than random numbers
        return jnp.sin(jnp.arange(1.0, 1 + math.prod(shape)) ** 1.5).reshape(shape)

    variables, example = model.initial(0), model.zeros(1)[0]
    example += 0 if model.takes_integers else irregular(example.shape)
    leaves = [a + irregular(a.shape) / a.size**0.5 for a in jax.tree.leaves(variables["params"])]
    for i, _ in uses:  # so that XLA need not compile the draws of these
        leaves[i] = irregular(leaves[i].shape).astype(leaves[i].dtype) * (2 / len(leaves[i])) ** 0.5
    zeros = {i: jnp.zeros((count, leaves[i].shape[1]), leaves[i].dtype) for i, count in uses}

    def f(leaves: list[Array], nudges: dict[int, Array]) -> tuple[Array, dict[int, list[Array]]]:
        outputs, inputs = _watched(model, variables, leaves, example, nudges)
        return outputs @ irregular(outputs.shape), inputs

    (exact, deltas), inputs = jax.grad(f, (0, 1), has_aux=True)(leaves, zeros)
    misses = [jnp.concatenate(inputs[i]).T @ deltas[i] - exact[i] for i, _ in uses]
    return jnp.array(
        [
            abs(miss).max() - 1e-4 * abs(exact[i]).max()
            for miss, (i, _) in zip(misses, uses, strict=True)
        ]
    )


@lru_cache(64)
def layout(model: Model) -> Layout:
    variables = jax.eval_shape(model.initial, 0)
    leaves, example = (
        jax.tree.leaves(variables["params"]),
        jax.eval_shape(lambda: model.zeros(1)[0]),
    )
    program, (_, inputs) = jax.make_jaxpr(
        lambda leaves, variables, x: _watched(model, variables, leaves, x, {}), return_shape=True
    )(leaves, variables, example)
    readers = Counter(id(operand) for step in program.eqns for operand in step.invars)
    uses, k = {}, model.outputs
    for place, calls in inputs.items():
        count, (fan_in, fan_out) = sum(len(h) for h in calls), leaves[place].shape
        # A matrix that is also read outside its layer, as tied weights are, needs its Jacobian.
        is_own = readers[id(program.jaxpr.invars[place])] == len(calls)
        if is_own and count**2 * (fan_in + k**2 * fan_out) <= k**2 * fan_in * fan_out:
            uses[place] = count
    if uses:  # a layer's type does not say what its options or an interceptor make of it
        with ThreadPoolExecutor(1) as untraced:
            errors = untraced.submit(_errors_of_the_shortcut, model, tuple(uses.items())).result()
        uses = {i: uses[i] for i, error in zip(uses, np.asarray(errors), strict=True) if error <= 0}
    sizes = [uses[i] * sum(leaf.shape) if i in uses else leaf.size for i, leaf in enumerate(leaves)]
    numbers = k * (sum(sizes) + model.all_layers)
    rows = min(
        _BLOCK_NUMBERS // numbers,
        math.isqrt(_BLOCK_NUMBERS) // (k * max(uses.values(), default=1)),
    )
    return Layout(uses, max(1, rows), numbers)


@partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def features(model: Model, variables: Variables, x: Array) -> Features:
    leaves, uses = jax.tree.leaves(variables["params"]), layout(model).uses
    free = {i: leaf for i, leaf in enumerate(leaves) if i not in uses}
    zeros = {
        i: jnp.zeros((count, leaves[i].shape[1]), leaves[i].dtype) for i, count in uses.items()
    }

    def of_one(example: Array) -> Features:
        def f(free: dict[int, Array], nudges: dict[int, Array]) -> tuple[Array, list[Array]]:
            merged = [free.get(i, leaf) for i, leaf in enumerate(leaves)]
            outputs, inputs = _watched(model, variables, merged, example, nudges)
            return outputs, [jnp.concatenate(inputs[i]) for i in uses]

        (jacobians, deltas), inputs = jax.jacrev(f, (0, 1), has_aux=True)(free, zeros)
        flat = [jacobian.reshape(model.outputs, -1) for jacobian in jacobians.values()]
        flat = [jnp.hstack([a.real, a.imag]) if jnp.iscomplexobj(a) else a for a in flat]
        return Features(inputs, [deltas[i] for i in uses], flat)

    return jax.vmap(of_one)(x)


@partial(jax.jit, static_argnums=2)
@jax.default_matmul_precision("highest")
def products(first: Features, second: Features, summed: bool) -> Array:
    """The kernel (n1, n2, outputs, outputs), or if `summed` its trace over the outputs."""
    other, pair = ("k", "") if summed else ("l", "kl")
    shares = [
        jnp.einsum(f"ikp,j{other}p->ij{pair}", *both)
        for both in zip(first.jacobians, second.jacobians, strict=True)
    ]
    for h1, d1, h2, d2 in zip(*first[:2], *second[:2], strict=True):
        inputs = jnp.einsum("itp,jsp->ijts", h1, h2)
        deltas = jnp.einsum(f"iktp,j{other}sp->ijts{pair}", d1, d2)
        shares.append((inputs.reshape(inputs.shape + (1,) * len(pair)) * deltas).sum((2, 3)))
    return sum(shares[1:], shares[0])
