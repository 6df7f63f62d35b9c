"""An exponential of float64 that is quicker on a CPU than XLA's own."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array

_LOG_2_HIGH, _LOG_2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # added to a number, it leaves that one's nearest integer in the last bits


def _by_polynomial(x: Array) -> Array:
    """2ᵏ·exp(r), with |r| ≤ log √2, where thirteen terms of the series reach float64's rounding."""
    bounded = jnp.maximum(x, -708.0)
    k = jnp.floor(bounded * math.log2(math.e) + 0.5)
    r = bounded - k * _LOG_2_HIGH - k * _LOG_2_LOW
    series = jnp.full_like(r, 1 / math.factorial(13))
    for power in reversed(range(13)):
        series = series * r + 1 / math.factorial(power)
    exponent = jax.lax.bitcast_convert_type(k + (_ROUNDER + 1023), jnp.uint64) << 52
    return jnp.where(x < -708, 0, series * jax.lax.bitcast_convert_type(exponent, jnp.float64))


@jax.custom_jvp
def decay(z: Array) -> Array:
    """exp(−z), for z ≥ 0."""
    if z.dtype != jnp.float64:
        return jnp.exp(-z)
    return jax.lax.platform_dependent(-z, cpu=_by_polynomial, default=jnp.exp)


decay.defjvps(lambda move, value, _: -value * move)
