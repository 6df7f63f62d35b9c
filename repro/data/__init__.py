"""Synthetic tasks, label noise, CIFAR-10 and Fashion-MNIST."""

from repro._core import exports as _exports

__getattr__, __dir__, __all__ = _exports.attach(__name__, __file__)
