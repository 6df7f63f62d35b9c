"""The real neural-tangents, on current JAX and without TensorFlow.

Release 0.6.5 is archived. Its `__init__` needs TensorFlow and JAX internals that are gone, but
`stax` and `predict` run unchanged. They are loaded under a private name without that
`__init__`, so a user's own `import neural_tangents` is left alone.
"""

import importlib
import importlib.util
import math
import pickle
import sys
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType
from typing import Self, SupportsIndex

import cloudpickle
import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks
from repro._core.pytree import static
from repro.errors import DataError, InputError
from repro.kernels._base import Gram, Kernel, Points

_ALIAS = "_repro_neural_tangents"


def _max_learning_rate(
    ntk_train_train: ArrayLike,
    y_train_size: int | None = None,
    momentum: float = 0.0,
    eps: float = 1e-12,
) -> float:
    """2·(1 + momentum)·y_train_size/λ_max, the largest stable rate of descent on the mean error.

    It stands in for the function of neural-tangents, which needs an option that SciPy has dropped.
    """
    ntk = checks.finite("ntk_train_train", ntk_train_train)
    rows = math.prod(ntk.shape[::2])  # its axes come in pairs
    matrix = ntk.transpose([*range(0, ntk.ndim, 2), *range(1, ntk.ndim, 2)]).reshape(rows, rows)
    return float(
        2 * (1 + momentum) * (y_train_size or rows) / (np.linalg.eigvalsh(matrix)[-1] + eps)
    )


def neural_tangents() -> ModuleType:
    """Load the installed neural-tangents, without TensorFlow.

    Returns:
        A module with the attributes `stax` and `predict`.

    Example:
        >>> from repro.kernels import neural_tangents
        >>> init_fn, apply_fn, kernel_fn = neural_tangents().stax.Dense(1)
    """
    installed = importlib.util.find_spec("neural_tangents")
    if installed is None or importlib.util.find_spec("frozendict") is None:
        raise ImportError(
            "This needs neural-tangents. Install it without TensorFlow by "
            "`pip install --no-deps neural-tangents==0.6.5 frozendict`."
        )
    package = sys.modules.setdefault(_ALIAS, ModuleType(_ALIAS))
    package.__path__ = list(installed.submodule_search_locations or [])
    for part in ("stax", "predict"):
        importlib.import_module(f"{_ALIAS}.{part}")
    package.predict.max_learning_rate = _max_learning_rate
    return package


def _unpickled(python: tuple[int, int], kernel_fn: bytes, get: str) -> "StaxKernel":
    if python != sys.version_info[:2]:
        raise DataError(
            f"This StaxKernel holds the bytecode of Python {python[0]}.{python[1]}. Open it with "
            "that version. To avoid this, define kernel_fn with `def` at the top of a module."
        )
    neural_tangents()
    return StaxKernel(pickle.loads(kernel_fn), get)


class StaxKernel(Kernel):
    """Any network of neural-tangents as a kernel. A convolutional one takes images (n, h, w, c).

    Args:
        kernel_fn: The third of the functions that a `stax` layer returns.
        get: "ntk" or "nngp".

    Example:
        >>> from repro.kernels import StaxKernel, neural_tangents
        >>> linear = neural_tangents().stax.Dense(1)[2]
        >>> StaxKernel(linear, "nngp")([[1.0]], [[0.5], [1.0]])
        array([[0.5, 1. ]])
    """

    kernel_fn: Callable = static()
    get: str = static(default="ntk")

    def __post_init__(self) -> None:
        checks.choice("get", self.get, ("ntk", "nngp"))

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple:
        try:
            pickle.dumps(self.kernel_fn)
        except (pickle.PicklingError, AttributeError):  # the layers of stax are closures
            return _unpickled, (sys.version_info[:2], cloudpickle.dumps(self.kernel_fn), self.get)
        return super().__reduce_ex__(protocol)

    def __deepcopy__(self, memo: dict) -> Self:
        return self  # it is immutable, and a copy would be compiled anew

    def _at_the_start(self) -> Kernel:
        return StaxKernel(self.kernel_fn, "nngp")

    def takes_images(self) -> bool:
        return True

    def most_rows(self, shape: tuple[int, ...]) -> int:
        if len(shape) == 1:
            return super().most_rows(shape)
        return max(1, math.isqrt(2**21 // _elements_per_pair(self, shape)))

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        return 0 if len(shape) == 1 else _elements_per_pair(self, shape) * self.most_rows(shape)

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.kernel_fn(x1, x2, self.get).astype(x1.dtype)


@lru_cache(64)
def _elements_per_pair(kernel: StaxKernel, shape: tuple[int, ...]) -> int:
    """Between two images it may keep a covariance for each pixel, or for each pair of pixels."""
    image = jax.ShapeDtypeStruct((1, *shape), np.float32)
    try:
        steps = jax.make_jaxpr(kernel.evaluate)(image, image).eqns
    except (ValueError, TypeError) as error:
        raise InputError(
            f"This StaxKernel cannot take examples of shape {shape}: {error}"
        ) from None
    return max(math.prod(result.aval.shape) for step in steps for result in step.outvars)  # type: ignore[attr-defined]
