"""What the training loop asks of a method."""

import re
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import ReproError
from repro.networks._pair import Variables
from repro.networks._training.objective import Objective


class State(NamedTuple):
    variables: Variables
    own: PyTree  # whatever else the method carries
    gradients: Array  # a method adds those that it takes
    stuck: Array

    @classmethod
    def first(cls, variables: Variables, own: PyTree) -> "State":
        return cls(variables, own, jnp.int32(0), jnp.bool_(False))


class Method(ABC):
    """A way to move the variables, on a clock of its own. It must be hashable, for compiling."""

    name: ClassVar[str]
    descends: ClassVar[bool] = False  # if so, a rising loss means that it has diverged

    def rows_per_step(self, n: int) -> int:
        """How many of n examples go through the network at once."""
        return n

    @abstractmethod
    def init(self, objective: Objective, variables: Variables, key: Array) -> State: ...

    @abstractmethod
    def step(self, objective: Objective, state: State, room: Array) -> tuple[State, Array]:
        """The next state and the time gained, which is at most `room`."""

    def at_record(self, objective: Objective, state: State, time: Array, end: Array) -> State:
        """Whatever is too dear for every step. After it, `variables` must be up to date."""
        return state

    @property
    def signature(self) -> str:
        """The settings that `trial` does not show."""
        return re.sub(" at 0x[0-9a-f]+", "", repr(self))

    def trial(self, params: PyTree) -> Array:
        """Some numbers from a few steps on a toy loss. A checkpoint knows the method by them."""
        return jnp.zeros(0)

    @abstractmethod
    def failure(self, state: State, time: float, end: float) -> ReproError:
        """The error for a run that is stuck or has diverged."""
