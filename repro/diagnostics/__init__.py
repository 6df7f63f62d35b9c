"""What the two papers would say of your own data and estimator."""

from repro._core import exports as _exports

__getattr__, __dir__, __all__ = _exports.attach(__name__, __file__)
