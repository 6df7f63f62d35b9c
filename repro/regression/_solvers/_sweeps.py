"""The Kalman sweeps of the linear-time solver, over one chunk: a few blocks of points.

They keep s = m + Pλ, where the first entry of the state s is the fit's value. The last axis of
every array holds the shifts z of (K + z)⁻¹y. Matrices are so small that products are written as
sums, which fuse. What an observation would cancel, row 0 of m and P and entry 0 of λ, is
computed as a product instead, which keeps clusters of points accurate.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array

from repro._core import xla


class Steps(NamedTuple):
    """Per point: T and Q from the point before, targets, and counts (0 for padding)."""

    transition: Array
    noise: Array
    y: Array
    counts: Array


def _times(a: Array, b: Array) -> Array:
    return sum((a[:, k, None] * b[None, k] for k in range(1, len(b))), a[:, 0, None] * b[None, 0])


def _advance(mean: Array, spread: Array, step: Steps, shifts: Array) -> tuple[Array, ...]:
    """Move to the next point and observe it."""
    transition = step.transition[..., None]
    mean = _times(transition, mean)
    spread = _times(transition, _times(transition, spread).swapaxes(0, 1)) + step.noise[..., None]
    inverse = 1 / (step.counts * spread[0, 0] + jnp.where(step.counts > 0, shifts, 1))
    precision, kept = step.counts * inverse, jnp.where(step.counts > 0, shifts, 1) * inverse
    gain, surprise = spread[:, 0] * precision, step.y[:, None] - mean[0]
    first = jnp.arange(len(mean))[:, None, None] == 0
    mean = jnp.where(first, kept * mean, mean) + gain[:, None] * jnp.where(
        first, step.y[:, None], surprise
    )
    edge = first | first.swapaxes(0, 1)
    spread = jnp.where(edge, kept * spread, spread - gain[:, None] * spread[None, 0])
    return mean, spread, jnp.where(first[:, 0], kept, -gain), precision, surprise


@jax.jit
def forward(carry: tuple, chunk: Steps, shifts: Array) -> tuple[tuple, tuple]:
    """Filter. Returns the carry (m, P, tally) after the chunk, and m and P before each block.

    The last len(tally) columns of m are its response to the unknown start, and the tally gathers
    how λ at the first point depends on each column.
    """

    def advance(carry: tuple[Array, Array, Array], step: Steps) -> tuple[tuple, None]:
        mean, spread, _, precision, surprise = _advance(*carry[:2], step, shifts)
        response = surprise[len(surprise) - len(carry[2]) :, None]
        return (mean, spread, carry[2] - response * (precision * surprise)[None]), None

    return jax.lax.scan(
        lambda c, block: (xla.short_scan(advance, c, block)[0], c[:2]), carry, chunk
    )


def log_determinant(carry: tuple, chunk: Steps, shifts: Array) -> tuple[Array, tuple]:
    """The filter's share of log det(W·K + z), less a constant, and its last carry."""

    def advance(carry: tuple[Array, Array, Array], step: Steps) -> tuple[tuple, Array]:
        mean, spread, pull, precision, surprise = _advance(*carry[:2], step, shifts)
        tally = carry[2] - surprise[:, None] * (precision * surprise)[None]
        return (mean, spread, tally), -jnp.log(jnp.where(step.counts > 0, precision, pull[0]))

    carry, terms = jax.lax.scan(jax.checkpoint(partial(jax.lax.scan, advance)), carry, chunk)
    return terms.sum(), carry


def _smooth_block(shifts: Array, weights: Array, costate: Array, block: tuple) -> tuple:
    mean, spread, steps = block

    def advance(carry: tuple[Array, Array], step: Steps) -> tuple[tuple, tuple]:
        mean, spread, pull, precision, surprise = _advance(*carry, step, shifts)
        return (mean, spread), (mean, spread, pull, precision * surprise)

    def retreat(after: Array, point: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
        transition, pull, push = point
        first = _times(pull[None], after) + push[None]
        before = jnp.where(jnp.arange(len(after))[:, None, None] == 0, first, after)
        return _times(transition.T[..., None], before), (after, before)

    means, spreads, pulls, pushes = xla.short_scan(advance, (mean, spread), steps)[1]
    points = steps.transition, pulls, pushes
    costate, (after, before) = xla.short_scan(retreat, costate, points, reverse=True)
    states = means + jax.vmap(_times)(spreads, after)
    return costate, tuple(
        (a * weights).real.sum(-1) for a in (states, before, (before - after)[:, 0])
    )


@jax.jit
def smooth(
    entries: tuple, start: Array, costate: Array, chunk: Steps, shifts: Array, weights: Array
) -> tuple[Array, list[Array]]:
    """Filter again from the known start, then go back with the costate after the last point.

    Returns the costate for the chunk before, and per point the state, the costate just left of
    it and its coefficient, each summed over the shifts with `weights`.
    """
    (means, spreads), k = entries, start.shape[1]
    means = means[:, :, :k] + jnp.einsum("bifz,fkz->bikz", means[:, :, k:], start)
    blocks = means, spreads, chunk._replace(y=chunk.y[..., :k])
    one_block = partial(_smooth_block, shifts, weights)
    pieces: tuple[Array, ...]
    costate, pieces = jax.lax.scan(one_block, costate, blocks, reverse=True)
    return costate, [piece.reshape(-1, *piece.shape[2:]) for piece in pieces]
