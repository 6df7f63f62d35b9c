"""The real neural-tangents, on current JAX and without TensorFlow.

Release 0.6.5 is archived. Its `__init__` needs TensorFlow and JAX internals that are gone, but
`stax` and `predict` run unchanged. They are loaded under a private name without that
`__init__`, so a user's own `import neural_tangents` is left alone.
"""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType

from repro._core import checks
from repro._core.pytree import static
from repro.kernels._base import Gram, Kernel, Points

_ALIAS = "_repro_neural_tangents"


def neural_tangents() -> ModuleType:
    """Load the installed neural-tangents, without TensorFlow.

    Returns:
        A module with the attributes `stax` and `predict`.

    Example:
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
    return package


class StaxKernel(Kernel):
    """Any network of neural-tangents as a kernel.

    Args:
        kernel_fn: The third of the functions that a `stax` layer returns.
        get: "ntk" or "nngp".

    Example:
        >>> linear = neural_tangents().stax.Dense(1)[2]
        >>> StaxKernel(linear, "nngp")([[1.0]], [[0.5], [1.0]])
        array([[0.5, 1. ]])
    """

    kernel_fn: Callable = static()
    get: str = static(default="ntk")

    def __post_init__(self) -> None:
        checks.choice("get", self.get, ("ntk", "nngp"))

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.kernel_fn(x1, x2, self.get).astype(x1.dtype)
