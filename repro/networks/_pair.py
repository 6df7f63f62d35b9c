"""A network as a pair of pure functions, which is all that the rest of the package sees of it."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import InputError

Network: TypeAlias = Any  # whatever an adapter takes
Variables: TypeAlias = dict[str, PyTree]  # "params" is trained, and all other entries are state
Keys: TypeAlias = Mapping[str, Array]  # a random key for each stream, such as "dropout"
Options: TypeAlias = Mapping[str, Any]  # further arguments of the user's call
NO_OPTIONS: Options = MappingProxyType({})

# The customary names of the switch, each with its value during training.
IN_TRAINING = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "use_running_average": False,
    "inference": False,
}


def parameters_of(function: Callable) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(function).parameters


def switches(function: Callable, training: bool, options: Options = NO_OPTIONS) -> dict[str, Any]:
    """The arguments for this call: the switches that the function has, and the other options."""
    own = {
        name: value == training
        for name, value in IN_TRAINING.items()
        if name in parameters_of(function)
    }
    return own | {name: value for name, value in options.items() if name not in IN_TRAINING}


def one_key(keys: Keys) -> Array | None:
    return keys.get("dropout", keys.get("params"))


class Static:
    """A value that compiled code is filed under: by what it holds, or else by its identity."""

    def __init__(self, value: Any) -> None:  # noqa: ANN401
        self.value = value

    def _key(self) -> object:
        try:
            hash(self.value)
        except TypeError:  # a field is a list or an array
            return id(self.value)
        return self.value

    def __hash__(self) -> int:
        return hash(self._key())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key() == other._key()


class Pair(ABC):
    """It holds no weights, and is hashable, so that networks of one structure share their code."""

    rounding_gain: float = 1  # by which it magnifies the rounding of its layers
    looks_up_inputs = False
    draws_weights = True  # from a key, and does not only hold those that it came with

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        """The first variables. `held` are those that came with the user's module, if any did."""

    @abstractmethod
    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        """f(x), and the entries of the state that the call may have changed."""

    def apply(
        self,
        variables: Variables,
        x: Array,
        keys: Keys,
        training: bool,
        options: Options = NO_OPTIONS,
    ) -> tuple[Array, Variables]:
        """f(x) for a batch, and the whole state after the call."""
        outputs, changed = self._apply(variables, x, keys, training, options)
        shape = getattr(outputs, "shape", None)
        if not options and (shape is None or len(shape) not in (1, 2) or shape[0] != len(x)):
            raise InputError(
                f"For n = {len(x)} examples of shape {x.shape[1:]}, {self.name} returns "
                f"{shape or type(outputs).__name__}. It must return an array (n,) or (n, outputs): "
                "flatten the examples, or end the network with pooling or a dense layer."
            )
        return outputs, state_of(variables) | changed

    def normalises_batches(self, variables: Variables) -> bool:
        return False

    def check_training_rows(self, sets: np.ndarray, variables: Variables | None) -> None:  # noqa: B027, most take any
        """Refuse inputs (runs, n, …) that it cannot be trained on."""

    def storable(self, network: Network) -> Network:
        """The user's network in a form that a History can keep."""
        return network

    def holding(self, held: Variables) -> Variables | None:
        """Its variables, if the weights that came with the module decide all of them."""
        return held

    def variables_of(self, given: PyTree) -> Variables:
        """From what its user has for weights: a History's `params`, say."""
        return given

    def as_given(self, variables: Variables) -> PyTree:
        """The inverse of `variables_of`."""
        return variables

    @abstractmethod
    def trained(self, network: Network, variables: Variables) -> Network:
        """The user's network with these variables, in its own kind."""


class Adapted(NamedTuple):
    pair: Pair
    held: Variables | None = None


def state_of(variables: Variables) -> Variables:
    return {name: values for name, values in variables.items() if name != "params"}
