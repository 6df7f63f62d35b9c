"""The regression task on [0, 1] on which the theorems are measured."""

import numpy as np

from repro._core.types import Floats


def target(x: Floats) -> Floats:
    return np.sin(2 * np.pi * x)


def noisy(rng: np.random.Generator, x: Floats, noise: float) -> Floats:
    return target(x) + noise * rng.standard_normal(x.shape)
