"""Kernels in closed form, and a bridge to neural-tangents."""

from repro._core import exports as _exports

__getattr__, __dir__, __all__ = _exports.attach(__name__, __file__)
