"""What `Mirrored`, `Lazy` and `Spiked` share. Each wraps a pair of functions, and is one."""

from abc import abstractmethod
from dataclasses import dataclass

import flax.linen as nn
import numpy as np
from flax.core import unfreeze
from jaxtyping import Array

from repro._core.types import PyTree
from repro.kernels import Kernel
from repro.networks._adapters import adapt
from repro.networks._limit.kernel import limit_of
from repro.networks._models.base import Stored
from repro.networks._pair import (
    IN_TRAINING,
    NO_OPTIONS,
    Adapted,
    Keys,
    Network,
    Options,
    Pair,
    Variables,
)

_INNER = "module"  # marks the weights that came with the module, and not with a bound wrapper


@dataclass(frozen=True)
class Wrapping(Pair):
    inner: Pair

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def rounding_gain(self) -> float:  # type: ignore[override]
        return self.inner.rounding_gain

    @property
    def looks_up_inputs(self) -> bool:  # type: ignore[override]
        return self.inner.looks_up_inputs

    @property
    def draws_weights(self) -> bool:  # type: ignore[override]
        return self.inner.draws_weights

    @abstractmethod
    def around(self, own: Variables) -> Variables:
        """The first variables, given the module's."""

    @abstractmethod
    def inside(self, variables: Variables) -> Variables:
        """Variables that are shaped as the module's."""

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        if held and _INNER not in held:
            return held
        return self.around(self.inner.init(keys, x, held and held[_INNER], options))

    def holding(self, held: Variables) -> Variables | None:
        if _INNER not in held:
            return held
        return (own := self.inner.holding(held[_INNER])) and self.around(own)

    def normalises_batches(self, variables: Variables) -> bool:
        return self.inner.normalises_batches(self.inside(variables))

    def check_training_rows(self, sets: np.ndarray, variables: Variables | None) -> None:
        self.inner.check_training_rows(sets, variables and self.inside(variables))

    def variables_of(self, given: PyTree) -> Variables:
        return unfreeze(given)

    def storable(self, network: Network) -> Network:
        return network if network.scope is None else network.unbind()[0]

    def trained(self, network: Network, variables: Variables) -> Network:
        return network.bind(variables)


def under(name: str, variables: Variables) -> Variables:
    """The variables that are kept under this name in each collection."""
    return {kind: values[name] for kind, values in variables.items() if name in values}


class Wrapper(Stored):
    """The linen module around such a pair, for users' own loops and modules.

    A seed gives the wrapped module the weights that it would have by itself. Arguments such as
    `train` are passed on.
    """

    module: Network

    def __post_init__(self) -> None:
        if not isinstance(self.module, nn.Module):
            adapt(self.module)
        super().__post_init__()

    @nn.nowrap
    def _wrapping(self, inner: Pair) -> Wrapping:
        raise NotImplementedError

    @nn.nowrap
    def _adapted(self) -> Adapted:
        # Inside a call, linen has bound the module to our scope.
        is_adopted = self.scope is not None and isinstance(self.module, nn.Module)
        inner, held = adapt(self.module.unbind()[0] if is_adopted else self.module)
        return Adapted(self._wrapping(inner), held and {_INNER: held})

    @nn.nowrap
    def _as_pair(self) -> Adapted | None:
        """None for a subclass with a call of its own."""
        return self._adapted() if type(self).__call__.__module__.startswith("repro.") else None

    @nn.compact
    def __call__(self, x: Array, *, training: bool = True, **options: object) -> Array:
        return self._call(x, training, options)

    @nn.nowrap
    def _call(self, x: Array, training: bool, options: Options) -> Array:
        (pair, held), scope = self._adapted(), self.scope
        assert scope is not None
        keys = {name: stream.as_jax_rng() for name, stream in scope.rngs.items()}
        if self.is_initializing() and not self.variables.get("params"):
            self._put(pair.init(keys, x, held, options))
        said = [
            value == IN_TRAINING[name] for name, value in options.items() if name in IN_TRAINING
        ]
        training = training and (any(said) or not said)
        outputs, state = pair.apply(unfreeze(self.variables), x, keys, training, options)  # type: ignore[arg-type]
        if not self.is_initializing():
            self._put({k: values for k, values in state.items() if self.is_mutable_collection(k)})
        return outputs

    @nn.nowrap
    def _put(self, variables: Variables) -> None:
        for collection, values in variables.items():
            for name, value in values.items():
                self.put_variable(collection, name, value)

    @nn.nowrap
    def limit_ntk(self) -> Kernel:
        """The kernel that `empirical_ntk` tends to as the width grows: the module's own."""
        return limit_of(self.module)

    @nn.nowrap
    def _limit_nngp(self) -> Kernel:
        return limit_of(self.module, "nngp")
