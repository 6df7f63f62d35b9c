"""Distances and angles that keep their digits for nearby points, without (n, n, d) arrays."""

import math
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import xla
from repro.kernels._base import Gram, Points

_GROUP = 16  # features handled in one fused pass over the Gram matrix


@cache
def _arc_over_sine(degree: int) -> list[float]:
    """(θ/sin θ − 1)/c as a polynomial in c − 1, for the squared chord c ≤ 2 of an acute angle.

    It is the series θ/sin θ = Σ k!²/(2k + 1)!·cᵏ, cut off as a Chebyshev series.
    """
    polynomial = np.polynomial
    series = polynomial.Polynomial([1 / (2 * k + 1) / math.comb(2 * k, k) for k in range(1, 60)])
    short = series.convert([0, 2], polynomial.Chebyshev).cutdeg(degree)
    return [*map(float, polynomial.chebyshev.cheb2poly(short.coef))]


def _polynomial(coefficients: list[float], x: Array) -> Array:
    """By Estrin's scheme. In Horner's, each step would wait for the one before."""
    terms: list[Array | float] = [*coefficients]
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = [*pairs, *terms[2 * len(pairs) :]], x * x
    return jnp.asarray(terms[0])


def root(square: Array, floor: float = 0.0) -> Array:
    """√square, but 0 with gradient 0 at or below `floor`, where √ has none."""
    return jnp.where(square <= floor, 0, jnp.sqrt(jnp.where(square <= floor, 1, square)))


@jax.custom_jvp
def vanishing(value: Array) -> Array:
    """0, with all the derivatives of `value`. Unless they are taken, `value` is not computed."""
    return jnp.where(False, value, 0)  # not zeros_like, which vmap would leave unbatched


vanishing.defjvp(lambda value, move: (vanishing(*value), move[0]))


def _inner(x1: Points, x2: Points) -> Gram:
    return jnp.matmul(x1, x2.T, precision="highest")


def _squared_difference(a: Array, b: Array) -> Array:
    """(a − b)², and exactly 0 where they are equal.

    XLA may fuse a product that made a into the difference, so that b is rounded and a is not. A
    point would then lie just beside itself, where the gradient of a cusp is not 0.
    """
    return jnp.where(a == b, 0, a - b) ** 2


def _by_differences(x1: Points, x2: Points) -> Gram:
    """The features must be stored before they are subtracted, as `_squared_difference` explains."""

    def add(total: Array, features: tuple[Array, Array]) -> tuple[Array, None]:
        for a, b in zip(*features, strict=True):
            total = total + (a[:, None] - b[None, :]) ** 2
        return total, None

    zero, d = jnp.zeros((len(x1), len(x2)), x1.dtype), x1.shape[1]
    if d == 1:
        return _squared_difference(x1, x2.T)
    if d <= _GROUP:
        return add(zero, (xla.transposed(x1), xla.transposed(x2)))[0]
    padded = [jnp.pad(x.T, ((0, -d % _GROUP), (0, 0))) for x in (x1, x2)]
    first, second = (x.reshape(len(x) // _GROUP, _GROUP, x.shape[1]) for x in padded)
    return jax.lax.scan(add, zero, (first, second))[0]


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _distances(signs: tuple[int, ...], x1: Points, x2: Points) -> list[Gram]:
    """‖x − sign·x'‖² for each sign."""

    def exact() -> list[Gram]:
        return [_by_differences(x1, sign * x2) for sign in signs]

    if x1.shape[1] <= _GROUP or not (len(x1) and len(x2)):
        return exact()
    # In many dimensions a matrix product is far faster, but cancels for close pairs. Usually a
    # point is close to one other at most, itself, and that one pair can be redone exactly.
    products = _inner(x1, x2)
    squares1, squares2 = (x1**2).sum(1), (x2**2).sum(1)
    sizes = squares1[:, None] + squares2[None, :]
    close = 2 * (products if signs == (1,) else jnp.abs(products)) >= 0.99 * sizes

    def rough() -> list[Gram]:  # with `sizes` from outside, XLA would store them
        return [squares1[:, None] + squares2[None, :] - 2 * sign * products for sign in signs]

    def careful() -> list[Gram]:
        counts, partners = close.sum(1), x2[close.argmax(1)]

        def mended() -> list[Gram]:
            redone = [_squared_difference(x1, sign * partners).sum(1)[:, None] for sign in signs]
            return [jnp.where(close, *both) for both in zip(redone, rough(), strict=True)]

        return jax.lax.cond(counts.max() > 1, exact, mended)

    return jax.lax.cond(close.any(), careful, rough)


@_distances.defjvp
def _distances_jvp(
    signs: tuple[int, ...], points: tuple[Array, Array], moves: tuple[Array, Array]
) -> tuple[list[Gram], list[Gram]]:
    # Matrix products, so that the backward pass stores no differences.
    def change(sign: int) -> Gram:
        centre = jax.lax.stop_gradient(sign * points[1][:1].sum(0, keepdims=True))
        x1, x2, d1, d2 = points[0] - centre, sign * points[1] - centre, moves[0], sign * moves[1]
        return 2 * (
            (x1 * d1).sum(1)[:, None] + (x2 * d2).sum(1)[None, :] - _inner(d1, x2) - _inner(x1, d2)
        )

    return _distances(signs, *points), [change(sign) for sign in signs]


def squared_distances(x1: Points, x2: Points) -> Gram:
    """‖x − x'‖² for all pairs, to a small relative error; exactly 0 for equal points."""
    return _distances((1,), x1, x2)[0]


class Angle(NamedTuple):
    radians: Gram
    sine: Gram
    cosine: Gram


def angle_from_chords(apart: Gram, together: Gram) -> Angle:
    """The angle between unit vectors u and v, from ‖u − v‖² and ‖u + v‖².

    arccos⟨u, v⟩ would lose half the digits near 0 and π. A chord of rounding size counts as 0.
    The polynomial vectorises, unlike atan2. It needs no quotient, and does not wait for the root.
    """
    floor = (4 * float(jnp.finfo(apart.dtype).eps)) ** 2
    sine, acute = root(apart * together, 4 * floor) / 2, apart <= together
    short = jnp.where(acute, apart, together)
    excess = _polynomial(_arc_over_sine(19 if apart.dtype == jnp.float64 else 8), short - 1)
    radians = sine * (1 + short * excess)
    return Angle(jnp.where(acute, radians, jnp.pi - radians), sine, (together - apart) / 4)


def polar(x: Points) -> tuple[Array, Points]:
    """Lengths (n,) and directions (n, d). The zero vector points along the last axis.

    That axis is the bias's, so where a vector can be 0, it is at a right angle to all others.
    """
    length, last_axis = root((x**2).sum(1)), np.eye(1, x.shape[1], x.shape[1] - 1, x.dtype)
    is_zero = (length == 0)[:, None]
    return length, jnp.where(is_zero, last_axis, x / jnp.where(is_zero, 1, length[:, None]))


def angle_between(u1: Points, u2: Points) -> Angle:
    return angle_from_chords(*_distances((1, -1), u1, u2))


def with_constant(x: Points, constant: Array | float) -> Points:
    """x with one more coordinate: the input that a bias sees."""
    return jnp.concatenate([x, jnp.full((len(x), 1), constant, x.dtype)], axis=1)
