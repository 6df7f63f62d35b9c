"""What we ask of a Flax module, and how it is told whether it is trained or evaluated."""

import inspect
from collections.abc import Callable

import flax.linen as nn
from flax.linen.module import InterceptorContext
from jaxtyping import Array

from repro._core.warn import warn
from repro.errors import InputError

# The customary names of the switch, each with its value during training.
_IN_TRAINING = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
}


def require_linen(name: str, network: object) -> None:
    if not isinstance(network, nn.Module):
        raise InputError(
            f"{name} must be a flax.linen module; got {type(network).__name__}. Wrap an NNX "
            "module with flax.nnx.bridge.to_linen."
        )


def require_outputs(network: nn.Module, x: Array, outputs: object) -> None:
    shape = getattr(outputs, "shape", None)
    if shape is None or len(shape) not in (1, 2) or shape[0] != len(x):
        raise InputError(
            f"For n = {len(x)} examples of shape {x.shape[1:]}, {type(network).__name__} "
            f"returns {shape or type(outputs).__name__}. It must return an array (n,) or (n, "
            "outputs): flatten the examples, or end the network with pooling or a dense layer."
        )


def with_wrapped(network: nn.Module) -> list[nn.Module]:
    """The network, the module that it wraps, and so on."""
    inner = getattr(network, "module", None)
    return [network, *(with_wrapped(inner) if isinstance(inner, nn.Module) else [])]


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
