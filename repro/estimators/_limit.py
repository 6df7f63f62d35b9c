"""What pickles up to format 3 hold for an infinitely wide classifier. It opens as a `Fit`."""

import numpy as np

from repro import regression
from repro._core.types import Floats
from repro.kernels import Kernel


class Logits:
    def __new__(cls, kernel: Kernel, x: Floats, coefficients: Floats) -> regression.Fit:  # type: ignore[misc]
        return regression.Fit._of_coefficients(kernel, x, np.asarray(coefficients))
