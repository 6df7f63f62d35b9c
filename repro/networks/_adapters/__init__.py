"""From a user's network to its pair of functions. Only the files here know a library's modules.

Each file without an underscore has a function `adapted(network)`, which gives None for a network
of another kind. It must not import a library that the user has not.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import jax
from jaxtyping import Array

from repro._core import references
from repro._core.types import PyTree
from repro.errors import InputError
from repro.networks._pair import (
    NO_OPTIONS,
    Adapted,
    Keys,
    Network,
    Options,
    Pair,
    Static,
    Variables,
)

_KINDS = (
    "a module of flax.linen, flax.nnx or Equinox, a function from a key to such a module, or a "
    "pair of functions (init, apply)"
)


@cache
def _adapters() -> list[Callable[[Network], Adapted | None]]:
    names = [file.name for file in pkgutil.iter_modules(__path__) if not file.name.startswith("_")]
    return [importlib.import_module(f"{__name__}.{name}").adapted for name in names]


def _by_an_adapter(network: Network) -> Adapted | None:
    return next(filter(None, (each(network) for each in _adapters())), None)


@dataclass(frozen=True)
class _Drawn(Pair):
    """A function from a key to a module. All its modules have the structure of the first."""

    make: Static
    own: Pair

    @property
    def name(self) -> str:
        return self.own.name

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        drawn = adapt(self.make.value(keys["params"])).held
        like = jax.eval_shape(self.own.init, keys, x, None)
        return self.own.init(
            keys,
            x,
            drawn and jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(drawn)),
            options,
        )

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        return self.own.apply(variables, x, keys, training, options)

    def normalises_batches(self, variables: Variables) -> bool:
        return self.own.normalises_batches(variables)

    def variables_of(self, given: PyTree) -> Variables:
        return self.own.variables_of(given)

    def trained(self, network: Network, variables: Variables) -> Network:
        return self.own.trained(network, variables)


@lru_cache(256)
def _of_function(make: Static) -> Pair | None:
    found: list[Adapted | None] = []
    try:
        jax.eval_shape(lambda: found.append(_by_an_adapter(make.value(jax.random.key(0)))))
    except Exception as error:
        raise InputError(
            f"A network must be {_KINDS}. Called with a key, {make.value!r} fails: {error}"
        ) from error
    return found[0] and _Drawn(make, found[0].pair)


def adapt(network: Network) -> Adapted:
    network = references.unwrapped(network)
    if isinstance(network, Pair):
        return Adapted(network)
    if found := _by_an_adapter(network):
        return found
    if callable(network) and (pair := _of_function(Static(network))):
        return Adapted(pair)
    raise InputError(f"A network must be {_KINDS}; got {type(network).__name__}.")


def drawing(network: Network) -> Pair:
    """The pair of a network that can draw fresh weights."""
    if not (pair := adapt(network).pair).draws_weights:
        raise InputError(
            f"This {pair.name} holds one set of weights, and the kernel is an average over fresh "
            "ones. Give a function from a key to the module, such as "
            f"`lambda key: {pair.name}(…, key=key)`."
        )
    return pair
