"""A pair of plain functions: init(key, x) gives params, and apply(params, x) gives f."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from jaxtyping import Array

from repro._core.types import PyTree
from repro.networks._pair import (
    NO_OPTIONS,
    Adapted,
    Keys,
    Network,
    Options,
    Pair,
    Static,
    Variables,
    one_key,
    parameters_of,
    switches,
)


class _Constant(NamedTuple):
    params: PyTree

    def __call__(self, key: Array, x: Array) -> PyTree:
        return self.params


class Trained(NamedTuple):
    """A pair that starts from the trained params. Called on x, it applies them."""

    init: _Constant
    apply: Callable

    def __call__(self, x: Array, **options: object) -> Array:
        return self.apply(self.init.params, x, **options)


@dataclass(frozen=True)
class Functions(Pair):
    initialiser: Static
    function: Static

    @property
    def name(self) -> str:
        return getattr(self.function.value, "__name__", "apply")

    @property
    def draws_weights(self) -> bool:  # type: ignore[override]
        return not isinstance(self.initialiser.value, _Constant)

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        return {"params": self.initialiser.value(keys["params"], x)}

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        apply = self.function.value
        random = {"key": one_key(keys)} if "key" in parameters_of(apply) else {}
        return apply(variables["params"], x, **random, **switches(apply, training, options)), {}

    def variables_of(self, given: PyTree) -> Variables:
        return {"params": given}

    def as_given(self, variables: Variables) -> PyTree:
        return variables["params"]

    def trained(self, network: Network, variables: Variables) -> Trained:
        return Trained(_Constant(variables["params"]), self.function.value)


def adapted(network: Network) -> Adapted | None:
    if not (
        isinstance(network, tuple | list) and len(network) == 2 and all(map(callable, network))
    ):
        return None
    return Adapted(Functions(*map(Static, network)))
