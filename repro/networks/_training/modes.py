"""How a Flax module is told whether it is being trained or evaluated."""

import inspect
from collections.abc import Callable

import flax.linen as nn
from flax.linen.module import InterceptorContext

from repro._core.warn import warn

# The customary names of the switch, each with its value during training.
_IN_TRAINING = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def _switches(network: nn.Module) -> dict[str, object]:
    """The switches among the arguments of `__call__`, with their defaults."""
    parameters = inspect.signature(network.__call__).parameters  # type: ignore[operator]
    return {name: parameters[name].default for name in _IN_TRAINING if name in parameters}


def training_arguments(network: nn.Module) -> dict[str, bool]:
    """The switches that the module leaves to its caller, set for training."""
    return {
        name: _IN_TRAINING[name]
        for name, default in _switches(network).items()
        if not isinstance(default, bool) and getattr(network, name, None) is None
    }


def warn_of_evaluation_default(network: nn.Module) -> None:
    for name, default in _switches(network).items():
        if default is (not _IN_TRAINING[name]):
            warn(
                f"{type(network).__name__} has the default {name}={default}, so it is trained "
                "without dropout and with frozen statistics. To use them, remove that default."
            )


def evaluating(
    method: Callable[..., object],
    arguments: tuple[object, ...],
    options: dict[str, object],
    context: InterceptorContext,
) -> object:
    """A Flax interceptor that sets every switch, be it an argument or a field, for evaluation."""
    if context.method_name != "__call__":
        return method(*arguments, **options)
    module = context.module
    given = inspect.signature(module.__call__).bind(*arguments, **options)  # type: ignore[operator]
    given.apply_defaults()
    for name, in_training in _IN_TRAINING.items():
        if given.arguments.get(name) is in_training:
            given.arguments[name] = not in_training
        if vars(module).get(name) is in_training:
            object.__setattr__(module, name, not in_training)  # `apply` works on a copy
    return method(*given.args, **given.kwargs)
