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

from repro import _checks
from repro._pytree import static
from repro.kernels._base import Gram, Kernel, Points

_ALIAS = "_repro_neural_tangents"


def neural_tangents() -> ModuleType:
    """A module with the `stax` and `predict` of the installed neural-tangents."""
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
    """The `kernel_fn` of any `stax` network as a kernel; `get` is "ntk" or "nngp"."""

    kernel_fn: Callable = static()
    get: str = static(default="ntk")

    def __post_init__(self) -> None:
        _checks.choice("get", self.get, ("ntk", "nngp"))

    def evaluate(self, x1: Points, x2: Points) -> Gram:
        return self.kernel_fn(x1, x2, self.get).astype(x1.dtype)
