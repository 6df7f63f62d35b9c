"""Convolution of many channels through the Fourier transform, which a CPU does faster.

For 5 × 5 filters on 14 × 14 pixels it mixes the channels 529 times in place of 4,900. The
transforms are so short that they are matrix products too.
"""

from functools import cache

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


@cache
def _transforms(size: int, taps: int) -> tuple[np.ndarray, ...]:
    """Real matrices A, B and C for which Cᵀ(Ax ∘ Bw) correlates x with w, padded with zeros.

    Half a filter of zeros keeps the cyclic convolution from wrapping round. A complex frequency
    takes three real products, by Gauss's trick.
    """
    period, pixels, offsets = size + taps // 2, np.arange(size), taps // 2 - np.arange(taps)
    rows = []
    for frequency in range(period // 2 + 1):
        x, w = (np.exp(2j * np.pi * frequency * at / period) for at in (pixels, offsets))
        if 2 * frequency % period == 0:
            rows.append((x.real, w.real, x.real / period))
            continue
        back = 2 * x / period
        rows += [
            (x.real + x.imag, w.real, back.real + back.imag),
            (x.real, w.imag - w.real, back.imag),
            (x.imag, w.real + w.imag, -back.real),
        ]
    return tuple(np.array(matrix) for matrix in zip(*rows, strict=True))


def _along_both(matrix: np.ndarray, x: Array) -> Array:
    """`matrix` applied to each of the two leading axes of x."""
    rows = jnp.tensordot(jnp.asarray(matrix, x.dtype), x, 1)
    stacked = jnp.broadcast_to(jnp.asarray(matrix, x.dtype), (len(rows), *matrix.shape))
    both = stacked @ rows.reshape(*rows.shape[:2], -1)
    return both.reshape(len(matrix), len(matrix), *x.shape[2:])


def convolve(
    x: Float[Array, "size size n in"], filters: Float[Array, "taps taps in out"]
) -> Float[Array, "size size n out"]:
    """What `nn.Conv` computes for an odd number of taps, with the pixels on the leading axes."""
    forward, of_filter, back = _transforms(len(x), len(filters))
    return _along_both(back.T, _along_both(forward, x) @ _along_both(of_filter, filters))
