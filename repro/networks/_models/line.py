"""A layer of m ReLU neurons at n points of the line, in O(m log n + n) in place of O(mn).

A neuron is active on the half-line to one side of its kink. So a sum over the active neurons is
a running sum along the sorted points, to which each neuron is added where its half-line begins.
On a CPU, look-ups are `unfused`, or XLA would compute what feeds them for each neuron, and without
vectors.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from repro._core.xla import unfused
from repro.networks._plan import plan

_BUCKETS_PER_POINT = 4
# For few points, comparing with each is quicker than searching, to run and above all to compile.
_MOST_TO_COMPARE = 32
_BLOCKS_IN_TURN = 8  # an addition to a cell must wait for the one before


@unfused
def _at(table: Array, places: Array) -> Array:
    return table.at[places].get(mode="promise_in_bounds", wrap_negative_indices=False)


@unfused
def _added(table: Array, places: Array, terms: Array) -> Array:
    return table.at[places].add(terms, mode="promise_in_bounds", wrap_negative_indices=False)


@unfused
def _by_comparison(x: Float[Array, " n"], kinks: Float[Array, " m"]) -> Int[Array, " m"]:
    return (x[:, None] <= kinks[None]).sum(0, dtype=jnp.int32)


def _count_up_to(x: Float[Array, " n"], kinks: Float[Array, " m"]) -> Int[Array, " m"]:
    """How many of the sorted x are at most each kink: `searchsorted`, in fewer steps.

    A table of equal buckets says where to begin, so only crowded points need a long bisection.
    """
    buckets = _BUCKETS_PER_POINT * len(x)
    scale = buckets / jnp.maximum(x[-1] - x[0], 1e-20)

    def bucket(z: Array) -> Array:
        place = jnp.nan_to_num((z - x[0]) * scale).clip(0, buckets)
        return place.astype(jnp.int32).clip(0, buckets)

    def bisect(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        count, span = carry
        step = (span + 1) // 2
        passed = _at(padded, count + step - 1) <= kinks
        return count + step * passed.astype(jnp.int32), span - step

    sizes = jnp.zeros(buckets + 1, jnp.int32).at[bucket(x)].add(1)
    padded = jnp.pad(x, (0, len(x)), constant_values=jnp.nan)
    start = _at(sizes.cumsum(dtype=jnp.int32) - sizes, bucket(kinks)), sizes.max()
    return jax.lax.while_loop(lambda carry: carry[1] > 0, bisect, start)[0]


def _ranks(x: Array, kinks: Array) -> tuple[Int[Array, " n"], Int[Array, " m"]]:
    """The place of each point among the sorted ones, and how many are at most each kink."""
    if len(x) <= _MOST_TO_COMPARE:
        return (x[:, None] < x[None]).sum(0, dtype=jnp.int32), _by_comparison(x, kinks)
    order = jnp.argsort(x)
    rank = jnp.zeros_like(order).at[order].set(jnp.arange(len(x), dtype=order.dtype))
    return rank, _count_up_to(x[order], kinks)


def _summed_up_to(
    sums: Float[Array, "terms 2 cells"], last: Int[Array, "2 n"]
) -> Float[Array, "terms 2 n"]:
    if last.shape[1] <= _MOST_TO_COMPARE:
        side, cell, wanted = np.ix_(range(2), range(sums.shape[2]), range(2))
        counts = (side == wanted)[..., None] & (cell[..., None] <= last[None, None])
        return jnp.tensordot(sums, counts.astype(sums.dtype), precision="highest")
    return sums.cumsum(-1)[:, jnp.arange(2)[:, None], last]


def _in_cells(kinks: Array, faces_left: Array, terms: list[Array], x: Array) -> Array:
    """Each neuron is added to the cell between two points that holds its kink."""
    n, m, size = len(x), len(kinks), len(x) + 1
    rank, behind = _ranks(x, kinks)
    cells = jnp.where(faces_left, size + n - behind, behind)  # the inactive points, on either side
    # Each block of neurons has its own cells, since one long sum would round too much in float32.
    block = max(2_048, 16 << n.bit_length())
    turn, neuron = min(_BLOCKS_IN_TURN, -(-m // block)), jnp.arange(m, dtype=jnp.int32)
    blocks = turn * -(-m // (turn * block))
    cells += 2 * size * (neuron // (turn * block) * turn + neuron % turn)

    def running(term: Array) -> Array:
        empty = jnp.zeros(blocks * 2 * size, term.dtype)
        return _added(empty, cells, term).reshape(blocks, 2, size).sum(0)

    sums = jnp.stack([running(term) for term in terms])
    return _summed_up_to(sums, jnp.stack([rank, n - 1 - rank]))


def _in_one_order(kinks: Array, faces_left: Array, terms: list[Array], x: Array) -> Array:
    """Points and kinks are sorted together, so that no two numbers go to one place.

    A GPU would add those in another order each time, and a TPU one by one.
    """
    order = jnp.argsort(jnp.concatenate([x, kinks]), stable=True)  # a point, then a kink on it
    places = jnp.argsort(order)[: len(x)]

    def at(table: Array, distinct: Array) -> Array:
        return table.at[:, distinct].get(mode="promise_in_bounds", unique_indices=True)

    ordered = at(jnp.pad(jnp.stack(terms), ((0, 0), (len(x), 0))), order)
    left = jnp.pad(faces_left, (len(x), 0))[order][None]
    sums = [jax.lax.cumsum(jnp.where(left == side, ordered, 0), 1, side) for side in (False, True)]
    return jnp.stack([at(each, places) for each in sums], 1)


def active_sums(
    w: Float[Array, " m"],
    b: Float[Array, " m"],
    terms: list[Float[Array, " m"]],
    x: Float[Array, " n"],
) -> Float[Array, "terms 2 n"]:
    """Σ term_r over the neurons with w_r·x + b_r > 0: first facing right, then facing left."""
    w, b, x = jax.lax.stop_gradient((w, b, x))
    # A point on a kink is inactive, so a kink that faces left is moved by the last digit.
    kinks = jnp.where(w == 0, jnp.where(b > 0, -jnp.inf, jnp.inf), -b / w)
    nudge = jnp.finfo(w.dtype).eps * jnp.abs(jnp.nan_to_num(kinks)) + jnp.finfo(w.dtype).tiny
    summed = _in_cells if plan().is_on_host else _in_one_order
    return summed(jnp.where(w < 0, kinks - nudge, kinks), w < 0, terms, x.astype(w.dtype))


def layer(a: Float[Array, "outputs m"], w: Array, b: Array, x: Array) -> Float[Array, "n outputs"]:
    """Σ a_r·relu(w_r·x + b_r)."""
    terms = [row * factor for factor in (w, b) for row in a]
    slopes, offsets = active_sums(w, b, terms, x).sum(1).reshape(2, len(a), len(x))
    return (slopes * x[None] + offsets).T


def products(a: Array, w: Array, b: Array, x1: Array, x2: Array) -> tuple[Array, Array]:
    """Σ σ(z)σ(z') as (n1, n2), and Σ a²·σ'(z)σ'(z') as (n1, n2, 1, 1), for z = w·x + b."""
    sums = active_sums(w, b, [w * w, w * b, b * b, a * a], jnp.concatenate([x1, x2]))
    first, second = sums[:, :, : len(x1), None], sums[:, :, None, len(x1) :]
    x1, x2 = x1[:, None], x2[None]
    # A neuron that faces right is active at both points if it is at the left one, and vice versa.
    ww, wb, bb, aa = jnp.where(
        (x1 <= x2)[None], first[:, 0] + second[:, 1], second[:, 0] + first[:, 1]
    )
    return ww * x1 * x2 + wb * (x1 + x2) + bb, aa[..., None, None]
