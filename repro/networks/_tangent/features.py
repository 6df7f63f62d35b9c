"""An example's gradient ∇f, in the form whose inner products are cheapest.

The gradient for the weight of a product or a convolution is Σ_t h_t δ_tᵀ, over its uses t, with the
inputs h and the gradients δ at the results. So its share of the kernel is
Σ_{t,s} ⟨h_t, h'_s⟩·⟨δ_t, δ'_s⟩. With many uses that sum is formed first, as one matrix product. Any
other parameter gets its Jacobian from JAX.
"""

import math
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from repro._core import threads
from repro._core.pytree import is_traced
from repro.kernels import _even_cut
from repro.networks._model import Model, shapes_of
from repro.networks._pair import Variables
from repro.networks._plan import plan
from repro.networks._program import walk
from repro.networks._program.products import Watcher

_WIDE_TAP = 8  # channels
_BLOCK = 2**25  # elements in the features of one block, and in the products of two


class Features(NamedTuple):
    inputs: list[Float[Array, "n uses in"]]
    deltas: list[Float[Array, "n outputs uses out"]]
    jacobians: list[Float[Array, "n outputs size"]]


class Layout(NamedTuple):
    """Weights are named by their places among the leaves of "params"."""

    results: dict[int, tuple[int, int]]  # the uses and the fan-out of each weight of a product
    factored: list[int]  # those that are kept as h and δ
    rows: int  # how many examples make a block
    elements: int  # that the features of one example take to compute


def _watched(
    model: Model,
    variables: Variables,
    leaves: list[Array],
    example: Array,
    nudges: dict[int, Array],
) -> tuple[Array, Watcher]:
    tree = jax.tree.structure(variables["params"])

    def outputs(leaves: list[Array]) -> Array:
        return model.in_evaluation(
            variables | {"params": jax.tree.unflatten(tree, leaves)}, example[None]
        )[0]

    # Tied leaves may be one array, and the watcher tells weights apart by identity.
    weights, program = list(map(jnp.copy, leaves)), jax.make_jaxpr(outputs)(leaves)
    (found,) = walk.interpreted(
        walk.pruned(program)[0], weights, watcher := Watcher(weights, nudges)
    )
    return found, watcher


@lru_cache(64)
def layout(model: Model) -> Layout:
    k, products = model.sizes.outputs, {}

    def trial(variables: Variables) -> None:
        watcher = _watched(
            model, variables, jax.tree.leaves(variables["params"]), model.zeros(1)[0], {}
        )[1]
        for place, uses in watcher.uses.items():
            if place not in watcher.opaque and len({each.arrangement for each in uses}) == 1:
                products[place] = (
                    sum(len(each.inputs) for each in uses),
                    uses[0].inputs.shape[1],
                    uses[0].fan_out,
                )

    jax.eval_shape(trial, shapes_of(model))
    factored = {
        place: uses
        for place, (uses, fan_in, fan_out) in products.items()
        if uses**2 * (fan_in + k**2 * fan_out) <= k**2 * fan_in * fan_out
    }
    whole = model.sizes.parameters - sum(math.prod(products[place][1:]) for place in factored)
    elements = k * (whole + model.sizes.all_layers) + sum(
        t * (m + k * n) for t, m, n in products.values()
    )
    kept = k * whole + sum(t * (m + k * n) for p, (t, m, n) in products.items() if p in factored)
    rows = min(_BLOCK // kept, math.isqrt(_BLOCK) // (k * max(factored.values(), default=1)))
    results = {place: (uses, fan_out) for place, (uses, _, fan_out) in products.items()}
    return Layout(results, list(factored), max(1, rows), elements)


@partial(jax.jit, static_argnums=0)
def _of_few(model: Model, variables: Variables, x: Array) -> Features:
    leaves, (results, factored, *_) = jax.tree.leaves(variables["params"]), layout(model)
    free = {place: leaf for place, leaf in enumerate(leaves) if place not in results}
    zeros = {place: jnp.zeros(shape, leaves[place].dtype) for place, shape in results.items()}

    def of_one(example: Array) -> Features:
        taps: dict[int, int] = {}

        def f(free: dict[int, Array], nudges: dict[int, Array]) -> tuple[Array, dict[int, Array]]:
            merged = [free.get(place, leaf) for place, leaf in enumerate(leaves)]
            outputs, watcher = _watched(model, variables, merged, example, nudges)
            uses = {place: [each.inputs for each in watcher.uses[place]] for place in results}
            taps.update({place: watcher.uses[place][0].taps for place in results})
            return outputs, {place: jnp.concatenate(each) for place, each in uses.items()}

        (jacobians, deltas), inputs = jax.jacrev(f, (0, 1), has_aux=True)(free, zeros)
        parts = list(jacobians.values())
        for place in sorted(results.keys() - set(factored)):
            # Tap by tap, XLA never forms the patches.
            is_wide = inputs[place].shape[1] >= _WIDE_TAP * taps[place]
            width = inputs[place].shape[1] // (taps[place] if is_wide else 1)
            for start in range(0, inputs[place].shape[1], width):
                own = inputs[place][:, start : start + width]
                parts.append(jnp.einsum("ktq,tp->kqp", deltas[place], own))
        flat = [each.reshape(model.sizes.outputs, -1) for each in parts]
        flat = [jnp.hstack([a.real, a.imag]) if jnp.iscomplexobj(a) else a for a in flat]
        return Features([inputs[i] for i in factored], [deltas[i] for i in factored], flat)

    with jax.default_matmul_precision(plan().precision):
        return jax.vmap(of_one)(x)


@partial(jax.jit, static_argnums=0)
def _joined(rows: int, *parts: Features) -> Features:
    return jax.tree.map(lambda *each: jnp.concatenate(each)[:rows], *parts)


def features(model: Model, variables: Variables, x: Array) -> Features:
    """A few examples at a time, so that their layers and patches stay in cache."""
    cut = _even_cut(len(x), max(1, plan().features_block // layout(model).elements))
    if len(cut.slices) <= 1:
        return _of_few(model, variables, x)
    of_few, blocks = partial(_of_few, model, variables), cut.blocks(x)
    if is_traced((variables, x)):
        found = jax.lax.map(of_few, blocks)
        return jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2)[: len(x)], found)
    first = of_few(blocks[0])  # alone, so that it is compiled once
    rest = threads.mapped(
        lambda own: jax.block_until_ready(of_few(own)), list(blocks[1:]), is_local=True
    )
    return _joined(len(x), first, *rest)


@partial(jax.jit, static_argnums=2)
def products(first: Features, second: Features, summed: bool) -> Array:
    """The kernel (n1, n2, outputs, outputs), or if `summed` its trace over the outputs."""
    other, pair = ("k", "") if summed else ("l", "kl")
    einsum = partial(jnp.einsum, precision=plan().precision)
    shares = [
        einsum(f"ikp,j{other}p->ij{pair}", *both)
        for both in zip(first.jacobians, second.jacobians, strict=True)
    ]
    for h1, d1, h2, d2 in zip(*first[:2], *second[:2], strict=True):
        inputs = einsum("itp,jsp->ijts", h1, h2)
        deltas = einsum(f"iktp,j{other}sp->ijts{pair}", d1, d2)
        shares.append((inputs.reshape(inputs.shape + (1,) * len(pair)) * deltas).sum((2, 3)))
    return sum(shares[1:], shares[0])
