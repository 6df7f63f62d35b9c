"""The expectations of any activation, by Mehler's formula Σ a_k a'_k ρᵏ.

The Hermite coefficients a_k of σ(s·z) are smooth in s, so they are tabulated once and interpolated.
The tables' first axis runs over the standard deviations s, and their last over σ and σ'.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import xla
from repro._core.types import Floats
from repro.kernels._expectations import Joint, Sampler, _Expectations, closed_form
from repro.kernels._geometry import root

_TERMS, _BLOCK = 512, 16  # of the series, and of one pass over the covariances
_UNIT, _STEP, _ROWS = 1 / 16, 0.04, 320  # a row's standard deviation is unit·sinh(step·row)
_STENCIL = 6  # rows that are interpolated
_REACH, _NODES = 14, 10_240  # of the midpoint rule, on either side of 0
_NEGLIGIBLE, _UNRESOLVED = 1e-13, 1e-2  # as shares of the mean square


def _expanded(values: Floats, z: Floats) -> tuple[Floats, Floats, Floats]:
    """From the values (2, rows, sign, nodes) at ±z: the coefficients (rows, terms, 2), and the mean
    squares (rows, parity, 2), over all nodes and over the outermost.
    """
    roots = (_REACH / _NODES * np.exp(-(z**2) / 2) / (2 * np.pi) ** 0.5) ** 0.5
    basis = [0 * roots, 2**0.5 * roots]
    for k in range(1, _TERMS):
        basis.append((z * basis[-1] - (k - 1) ** 0.5 * basis[-2]) / k**0.5)
    parts = [(values[:, :, 0] + sign * values[:, :, 1]) * (roots / 2**0.5) for sign in (1, -1)]
    by_parity = [part @ np.array(basis[1 + k :: 2]).T for k, part in enumerate(parts)]
    whole, outer = (
        np.stack([np.einsum("frn,frn->rf", p[..., own], p[..., own]) for p in parts], 1)
        for own in (np.s_[:], np.s_[-_NODES // _REACH :])
    )
    return np.stack(by_parity, -1).reshape(2, _ROWS, _TERMS).transpose(1, 2, 0), whole, outer


def _row(std: Array) -> Array:
    return jnp.arcsinh(std / _UNIT) / _STEP


@jax.jit
def _interpolated(table: Array | Floats, std: Array) -> Array:
    """The entries of a table (rows, columns, 2) at these deviations, as (columns, 2, …)."""
    place, stencil = _row(std.ravel()), np.arange(_STENCIL, dtype=np.int32)
    first = jnp.clip(place.astype(jnp.int32) - _STENCIL // 2 + 1, 0, _ROWS - _STENCIL)
    gaps, is_own = np.subtract.outer(stencil, stencil), np.eye(_STENCIL, dtype=bool)
    factors = ((place - first)[:, None] - stencil[None])[:, None] / (gaps + is_own)[None]
    weights = jnp.where(is_own[None], 1, factors).prod(2)
    rows = jnp.asarray(table, std.dtype)[first[:, None] + stencil[None]]
    found = (weights[:, :, None, None] * rows).sum(1)
    return jnp.moveaxis(found, 0, -1).reshape(*table.shape[1:], *std.shape)


def _at_both(table: Array | Floats, z: Joint) -> list[Array]:
    return xla.stored(lambda *both: [_interpolated(table, std) for std in both], z.std1, z.std2)


@jax.jit
def _mehler(blocks: Array, tails: Array, counts: Array, z: Joint) -> Array:
    """It sums only the blocks of terms that matter at these deviations."""
    apart, together = z.chords
    rho = ((together - apart) / 4)[None]
    last = _row(jnp.maximum(z.std1.max(), z.std2.max())).astype(jnp.int32) + _STENCIL
    needed, zero = counts[jnp.clip(last, 0, _ROWS - 1)], jnp.concatenate([0 * rho] * 2)

    def left_out() -> Array:
        """They fall as k^(−3/2), as those of a step do, which the slope of a kink is."""
        (even1, odd1), (even2, odd2) = _at_both(tails, z)
        decay = -_TERMS * jnp.log1p(-jnp.minimum(apart, together).clip(max=1) / 2)[None]
        share = jnp.exp(-decay) - np.pi**0.5 * root(decay) * jax.lax.erfc(root(decay))
        return share * (even1 * even2 + odd1 * odd2 * jnp.sign(rho))

    def horner(block: Array, total: Array) -> Array:
        first, second = _at_both(block, z)
        for k in reversed(range(_BLOCK)):
            total = total * rho + first[k] * second[k]
        return total

    def step(total: Array, item: tuple[Array, Array]) -> tuple[Array, None]:
        return jax.lax.cond(item[0] < needed, partial(horner, item[1]), lambda t: t, total), None

    summed = jax.lax.scan(step, zero, (jnp.arange(len(blocks)), blocks), reverse=True)[0]
    return jax.lax.cond(needed > len(blocks), lambda: summed + left_out(), lambda: summed)


class Tabulated(_Expectations):
    is_tabulated = True

    def __init__(self, sample: Sampler) -> None:
        stds = np.maximum(_UNIT * np.sinh(_STEP * np.arange(_ROWS)), 1e-30)
        z = (np.arange(_NODES) + 0.5) * _REACH / _NODES
        points = stds[:, None, None] * np.outer([1, -1], z)
        found = np.stack(sample(np.r_[0, points.ravel()]))
        self.slope_at_zero = float(np.nan_to_num(found[1, 0]))
        terms, squares, outer = _expanded(found[:, 1:].reshape(2, *points.shape), z)
        tails = (squares - (terms**2).reshape(_ROWS, -1, 2, 2).sum(1)).clip(0)
        tail, total = tails.sum(1), squares.sum(1)
        blocks = (terms**2).reshape(_ROWS, -1, _BLOCK, 2).sum(2)
        later = np.concatenate([blocks, tail[:, None]], 1)[:, ::-1].cumsum(1)[:, ::-1]
        self._counts = np.maximum.accumulate((later > _NEGLIGIBLE * total[:, None]).sum(1).max(1))
        # What does not fall as a step's terms do is spread wrongly.
        as_a_step = (later[:, blocks.shape[1] // 2] - tail) / (2**0.5 - 1)
        is_resolved = np.minimum(tail, abs(tail - as_a_step)) <= _UNRESOLVED * total
        is_resolved &= (outer.sum(1) <= 1e-8 * total) & np.isfinite(total)
        resolved = np.r_[is_resolved.all(1), False][1:].argmin()
        self.largest_std = float(stds[max(0, resolved - _STENCIL // 2)])
        self._terms, self._tails = (
            np.nan_to_num(each, posinf=0, neginf=0) for each in (terms, tails**0.5)
        )

    def means(self, std: Array) -> tuple[Array, Array]:
        ((value, slope),) = xla.stored(partial(_interpolated, self._terms[:, :1]), std)
        return value, slope

    def mean_square(self, std: Array) -> Array:
        table = np.hstack([self._terms, self._tails])[..., :1]
        return (_interpolated(table, std) ** 2).sum(0)[0]

    def _products(self, z: Joint) -> tuple[Array, Array]:
        blocks = self._terms.reshape(_ROWS, -1, _BLOCK, 2).swapaxes(0, 1)
        tables = (each.astype(z.std1.dtype) for each in (blocks, self._tails))
        values, slopes = _mehler(*tables, self._counts.astype(np.int32), z)
        return values, slopes


def _expectations_of(sample: Sampler, eps: float) -> _Expectations:
    """For a function whose values are rounded to `eps`."""
    with np.errstate(all="ignore"):
        return closed_form(sample, eps) or Tabulated(sample)
