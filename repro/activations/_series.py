"""Activations given by Hermite coefficients."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from repro._core import checks, precision
from repro._core.pytree import is_traced
from repro._core.warn import warn
from repro.errors import AccuracyWarning, InputError

_ACCURACY = 1e-10


@dataclass(frozen=True, repr=False)
class HermiteSeries:
    """x ↦ Σ c_i h_i(x), with the orthonormal probabilists' Hermite polynomials, h₀ = 1.

    The sum is formed in float64 whatever the type of x, and is good to 1e-10 (relative, above
    1). Its terms grow as e^{x²/4}, so a long series cancels beyond |x| ≈ 6, and then it warns.

    Args:
        coefficients: The numbers c₀, c₁, ….

    Example:
        >>> from repro.activations import HermiteSeries
        >>> HermiteSeries((2.0, 3.0))([1.0])
        array([5.])
    """

    coefficients: tuple[float, ...]

    def __post_init__(self) -> None:
        checked = checks.finite("coefficients", self.coefficients)
        if checked.ndim != 1 or checked.size == 0:
            raise InputError(f"coefficients must be a non-empty list; got shape {checked.shape}.")
        object.__setattr__(self, "coefficients", tuple(checked.tolist()))

    def __repr__(self) -> str:
        return f"<HermiteSeries of {len(self.coefficients)} terms>"

    def __call__(self, x: ArrayLike) -> Array:
        if not is_traced(x):
            checks.finite("x", x)
        return precision.follow_dtype(lambda _, z: _evaluate(self, z), None, x)


@jax.jit
def _sum(coefficients: Array, x: Array) -> tuple[Array, Array]:
    """The series, and whether cancellation has cost it its accuracy anywhere."""

    def add(carry: tuple[Array, ...], term: tuple[Array, Array]) -> tuple[tuple[Array, ...], None]:
        (before, current, total, size), (k, coefficient) = carry, term
        following = (x * current - jnp.sqrt(k) * before) / jnp.sqrt(k + 1)
        part = coefficient * current
        return (current, following, total + part, size + jnp.abs(part)), None

    zero, degrees = jnp.zeros_like(x), jnp.arange(len(coefficients), dtype=x.dtype)
    start: tuple[Array, ...] = zero, zero + 1, zero, zero
    *_, total, size = jax.lax.scan(add, start, (degrees, coefficients))[0]
    error = 16 * jnp.finfo(x.dtype).eps * size
    return total, ~(error / jnp.maximum(1, jnp.abs(total)) <= _ACCURACY).all()


def _warn(largest: Array) -> None:
    warn(
        f"This Hermite series cannot be summed to {_ACCURACY:g} at |x| = {float(largest):.3g}: "
        "its terms cancel. Stay within |x| ≤ 6, or use the sine form, activations.sine_spike.",
        AccuracyWarning,
    )


@jax.custom_batching.custom_vmap
def _warn_when_run(at: Array) -> None:
    """Warn from traced code, unless `at` is negative."""
    jax.lax.cond(at >= 0, lambda: jax.debug.callback(_warn, at), lambda: None)


# One callback for a whole batch: vmap would unroll one for each element.
_warn_when_run.def_vmap(lambda _size, _batched, at: (_warn_when_run(at.max(initial=-1)), None))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _evaluate(series: HermiteSeries, x: Array) -> Array:
    with precision.float64():
        total, inaccurate = _sum(np.array(series.coefficients), x.astype(jnp.float64))
        total = total.astype(x.dtype)
    largest = jnp.abs(x).max(initial=0)
    if is_traced(inaccurate):
        _warn_when_run(jnp.where(inaccurate, largest, -1))
    elif inaccurate:
        _warn(largest)
    return total


@_evaluate.defjvp
def _evaluate_jvp(
    series: HermiteSeries, x: tuple[Array], move: tuple[Array]
) -> tuple[Array, Array]:
    # h_k' = √k·h_{k−1}, so the derivative is a series too, and no terms need be stored.
    slopes = [k**0.5 * c for k, c in enumerate(series.coefficients)][1:] or [0.0]
    return _evaluate(series, x[0]), _evaluate(HermiteSeries(tuple(slopes)), x[0]) * move[0]
