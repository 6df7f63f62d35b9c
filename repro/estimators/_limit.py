"""The infinitely wide network under cross-entropy, whose flow has no closed form."""

from typing import NamedTuple

import flax.linen as nn
import numpy as np

from repro import networks
from repro._core import memory
from repro._core.types import Floats
from repro.kernels import Kernel
from repro.regression import _gram_product


class Logits(NamedTuple):
    kernel: Kernel
    x: Floats
    coefficients: Floats

    def __call__(self, x: Floats) -> Floats:
        return _gram_product(self.kernel, x, self.x, self.coefficients)


def cross_entropy_flow(kernel: Kernel, x: Floats, y: Floats, t: float) -> Logits:
    """Train a linear model on features Φ with ΦΦᵀ = K, which is the kernel's flow."""
    memory.require(f"The limit on {len(x):,} rows", 48 * len(x) ** 2, "Use fewer rows.")
    values, vectors = np.linalg.eigh(kernel(x))
    kept = values > 1e-12 * values[-1]
    roots, vectors = np.sqrt(values[kept]), vectors[:, kept]
    linear = nn.Dense(
        y.shape[1], use_bias=False, kernel_init=nn.initializers.zeros, param_dtype=float
    )
    history = networks.train_flow(
        linear, vectors * roots, y, [t], loss="cross_entropy", dtype="float64"
    )
    return Logits(kernel, x, vectors / roots @ history.params["params"]["kernel"])
