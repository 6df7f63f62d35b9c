"""Overfitting in wide neural networks: Lai et al. and Haas et al., reproduced in JAX.

The library is `kernels`, `activations`, `regression`, `theory`, `networks`, `data`, `estimators`,
`diagnostics` and `explore`. `lai`, `haas` and `beyond` hold one module per figure, and `runs`
runs, stores and checks them. Modules and names that begin with an underscore are private.
"""

import sys as _sys

import lazy_loader as _lazy

from repro import _moved

__version__ = "0.2.0"

_sys.meta_path.append(_moved.OldPaths())

# JAX takes a second to import, so every subpackage loads its names on first use.
__getattr__, __dir__, __all__ = _lazy.attach(
    __name__,
    submodules=[
        "activations",
        "beyond",
        "data",
        "diagnostics",
        "errors",
        "estimators",
        "explore",
        "haas",
        "kernels",
        "lai",
        "networks",
        "regression",
        "runs",
        "theory",
    ],
)
