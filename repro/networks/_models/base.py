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


class StartsAtZero(Stored):
    @nn.nowrap
    def _limit_nngp(self) -> Kernel:
        return 0.0 * self.limit_ntk()
