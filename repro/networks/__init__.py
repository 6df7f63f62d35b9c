"""Flax networks, their training by gradient flow or SGD, and stopping rules."""

from repro._core import exports as _exports

__getattr__, __dir__, __all__ = _exports.attach(__name__, __file__)
