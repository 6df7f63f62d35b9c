"""What our modules share: how they are stored, and how one holds copies of another."""

import dataclasses
from collections.abc import Callable, Mapping

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import references
from repro._core.pytree import is_traced
from repro._core.scalings import ScalingName
from repro._core.types import PyTree
from repro.activations import SpikyRelu
from repro.errors import InputError
from repro.kernels import ActivationNTK, Kernel, ReluNTK, SpikyReluNTK
from repro.networks import _modes

Variables = dict[str, PyTree]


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
        return type(self), tuple(references.storable(getattr(self, name)) for name in fields)


class Wrapper(Stored):
    """Calls `module` as a function of variables that the wrapper keeps.

    A seed gives the module the weights that it would have by itself. Arguments such as `train`
    are passed on.
    """

    module: nn.Module
    _keeps_barriers = True  # those of the module, if it asks for that

    def __post_init__(self) -> None:
        _modes.require_linen("module", self.module)
        super().__post_init__()

    @nn.nowrap
    def _keys(self) -> dict[str, Array]:
        return {name: stream.as_jax_rng() for name, stream in self.scope.rngs.items()}  # type: ignore[union-attr]

    @nn.nowrap
    def _alone(self) -> nn.Module:
        return self.module.unbind()[0]

    @nn.nowrap
    def _drawn(self, x: Array, options: Mapping[str, object]) -> Variables:
        arguments = {**_modes.training_arguments(self.module), **options}
        return dict(self._alone().init(self._keys(), x, **arguments))  # type: ignore[arg-type]

    @nn.nowrap
    def _applied(
        self, variables: Variables, x: Array, options: Mapping[str, object], updating: bool
    ) -> tuple[Array, Variables]:
        """The output, and the collections that the call has updated."""
        outputs, changed = self._alone().apply(
            variables,
            x,
            rngs=self._keys(),
            mutable=[name for name in variables if name != "params" and updating],
            **{**_modes.training_arguments(self.module), **options},  # type: ignore[arg-type]
        )
        _modes.require_outputs(self.module, x, outputs)
        # A collection that `sow` lengthens at each call is a log, not state.
        return outputs, {
            name: values
            for name, values in changed.items()
            if len(jax.tree.leaves(values)) == len(jax.tree.leaves(variables[name]))
            and not self.is_initializing()
        }

    @nn.nowrap
    def _copy(self, name: str, x: Array, options: Mapping[str, object]) -> Array:
        """The output of the copy of the module whose variables are kept under `name`."""
        if self.is_initializing() and not self.has_variable("params", name):
            for collection, values in self._drawn(x, options).items():
                self.put_variable(collection, name, values)
        own = {kind: values[name] for kind, values in self.variables.items() if name in values}
        updating = any(self.is_mutable_collection(kind) for kind in own if kind != "params")
        outputs, changed = self._applied(own, x, options, updating)
        for collection, values in changed.items():
            if self.is_mutable_collection(collection):
                self.put_variable(collection, name, values)
        return outputs

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows: the module's own."""
        return limit_of(self.module)


def limit_of(module: nn.Module) -> Kernel:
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
