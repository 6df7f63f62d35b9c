"""What our modules share: how they are stored, and their activations' kernels."""

import dataclasses
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from repro._core import references
from repro._core.pytree import is_traced
from repro._core.scalings import ScalingName
from repro.activations import SpikyRelu
from repro.errors import InputError
from repro.kernels import ActivationNTK, Kernel, ReluNTK, SpikyReluNTK
from repro.networks._pair import Network


def is_relu(activation: Callable) -> bool:
    return references.storable(activation) == ("jax.nn", "relu")


def is_elementwise(activation: Callable) -> bool:
    """Whether it acts on each number alone, so that a layer can be cut into blocks."""
    if is_relu(activation) or isinstance(activation, SpikyRelu):
        return True
    z, part = np.random.default_rng(0).normal(size=(5, 12)).astype(np.float32), np.s_[1:4, 3:7]
    try:
        with jax.ensure_compile_time_eval():
            whole, own = (activation(jnp.asarray(each)) for each in (z, z[part]))
    except (TypeError, ValueError):  # it has a number for each neuron
        return False
    return (
        not is_traced(own)
        and own.shape == z[part].shape
        and np.allclose(np.asarray(whole)[part], own, 1e-3, 1e-5, equal_nan=True)
    )


def require_elementwise(activation: Callable) -> None:
    if not is_elementwise(activation):
        raise InputError(
            "The activation does not act on each neuron alone, so this formula for the kernel does "
            "not hold. Use networks.empirical_ntk(network, variables, x)."
        )


def ntk_of(activation: Callable, scaling: ScalingName, depth: int) -> Kernel:
    """The NTK of a fully connected network, in closed form where there is one."""
    if is_relu(activation):
        return ReluNTK(depth) if scaling == "lai" else SpikyReluNTK(1.0, 0.0, scaling, depth)
    if isinstance(activation, SpikyRelu):
        return SpikyReluNTK(activation.gamma, activation.rho, scaling, depth)
    require_elementwise(activation)
    return ActivationNTK(activation, scaling, depth)


class Stored(nn.Module):
    """Pickles as its settings alone, so that a stored network is free of Flax's internals."""

    def __reduce__(self) -> tuple:
        fields = [f.name for f in dataclasses.fields(self) if f.name not in ("parent", "name")]
        return type(self), tuple(references.Pickled(getattr(self, name)) for name in fields)


def limit_of(module: Network) -> Kernel:
    """Find the kernel that a module's `empirical_ntk` tends to as its width grows.

    Args:
        module: One of this package's networks, or your own with a method `limit_ntk`.

    Returns:
        What that method returns.

    Example:
        >>> from repro.networks import MLP
        >>> limit_of(MLP(8, depth=3))
        ReluNTK(depth=3, bias=1.0)
    """
    if not hasattr(module, "limit_ntk"):
        raise InputError(
            f"{type(module).__name__} has no method limit_ntk, so its limit of infinite width is "
            "unknown. TangentKernel(module, variables) is its kernel at the width that it has."
        )
    return module.limit_ntk()
