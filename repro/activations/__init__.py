"""From a dot-product kernel to an activation function, and back."""

from repro._core import exports as _exports

__getattr__, __dir__, __all__ = _exports.attach(__name__, __file__)
