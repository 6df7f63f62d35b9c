"""Flax's linen modules. Their variables are Flax's collections."""

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import flax.linen as nn
import jax
from flax.core import unfreeze
from flax.linen.module import InterceptorContext
from jaxtyping import Array

from repro._core.types import PyTree
from repro.errors import InputError
from repro.networks._pair import (
    IN_TRAINING,
    NO_OPTIONS,
    Adapted,
    Keys,
    Network,
    Options,
    Pair,
    Static,
    Variables,
    state_of,
)


def _signature(module: nn.Module, call: Callable) -> inspect.Signature:
    """That of this `__call__`, or for the bridge to NNX that of the NNX module."""
    if inspect.isclass(wrapped := vars(module).get("nnx_class")):
        return inspect.signature(partial(wrapped.__call__, None))
    return inspect.signature(call)


def _keeping_carries(
    method: Callable[..., PyTree],
    arguments: tuple,
    options: dict[str, PyTree],
    context: InterceptorContext,
) -> object:
    """A recurrent cell starts in float32, and a loop cannot change its type."""
    output = method(*arguments, **options)
    if context.method_name != "__call__" or not isinstance(context.module, nn.RNNCellBase):
        return output
    before = arguments[0] if arguments else options["carry"]
    return jax.tree.map(lambda new, old: new.astype(old.dtype), output[0], before), *output[1:]


def _in_evaluation_mode(module: Any, *arguments: object, **options: object) -> object:  # noqa: ANN401, NNX may not import
    module.eval()
    return module(*arguments, **options)


def _evaluating(
    method: Callable[..., object],
    arguments: tuple,
    options: dict[str, object],
    context: InterceptorContext,
) -> object:
    """Sets every switch, be it an argument or a field, for evaluation."""
    module = context.module
    if context.method_name != "__call__" or options.get("nnx_method"):
        return method(*arguments, **options)
    given = _signature(module, context.orig_method).bind(*arguments, **options)
    given.apply_defaults()
    for name, in_training in IN_TRAINING.items():
        if given.arguments.get(name) is in_training:
            given.arguments[name] = not in_training
        if vars(module).get(name) is in_training:
            object.__setattr__(module, name, not in_training)  # `apply` works on a copy
    bridged = {"nnx_method": _in_evaluation_mode} if "nnx_class" in vars(module) else {}
    return method(*given.args, **given.kwargs, **bridged)


def _has_statistics(tree: PyTree) -> bool:
    """Also inside a wrapper's collection."""
    paths = [jax.tree_util.keystr(path) for path, _ in jax.tree.leaves_with_path(tree)]
    return any("['batch_stats']" in path for path in paths)


@dataclass(frozen=True)
class Linen(Pair):
    module: Static

    @property
    def name(self) -> str:
        return type(self.module.value).__name__

    def _arguments(self, options: Options) -> dict[str, Any]:
        """The switches that the module leaves to its caller, set for training, and the options."""
        module = self.module.value
        parameters = _signature(module, module.__call__).parameters
        is_open = (
            name for name in IN_TRAINING if name in parameters and vars(module).get(name) is None
        )
        return {name: IN_TRAINING[name] for name in is_open} | dict(options)

    def init(
        self, keys: Keys, x: Array, held: Variables | None, options: Options = NO_OPTIONS
    ) -> Variables:
        with nn.intercept_methods(_keeping_carries):
            return held or unfreeze(
                self.module.value.init(dict(keys), x, **self._arguments(options))
            )

    def _apply(
        self, variables: Variables, x: Array, keys: Keys, training: bool, options: Options
    ) -> tuple[Array, Variables]:
        mode = nullcontext() if training else nn.intercept_methods(_evaluating)
        with mode, nn.intercept_methods(_keeping_carries):
            outputs, changed = self.module.value.apply(
                variables,
                x,
                rngs=dict(keys),
                mutable=list(state_of(variables)),
                **self._arguments(options),
            )
        # A collection that `sow` lengthens at each call is a log, not state.
        return outputs, {
            name: values
            for name, values in changed.items()
            if len(jax.tree.leaves(values)) == len(jax.tree.leaves(variables[name]))
        }

    def normalises_batches(self, variables: Variables) -> bool:
        return _has_statistics(variables)

    def variables_of(self, given: PyTree) -> Variables:
        return unfreeze(given)

    def storable(self, network: Network) -> Network:
        return network if network.scope is None else network.unbind()[0]

    def trained(self, network: Network, variables: Variables) -> nn.Module:
        return self.module.value.bind(variables)


def adapted(network: Network) -> Adapted | None:
    if inspect.isclass(network) and issubclass(network, nn.Module):
        raise InputError(
            f"Give a linen module with its settings, such as {network.__name__}(…), not its class."
        )
    if not isinstance(network, nn.Module):
        return None
    module, held = (network, None) if network.scope is None else network.unbind()
    # One of our wrappers is a pair at heart, and only its shell is a module.
    pair, inner_weights = getattr(module, "_as_pair", lambda: None)() or (
        Linen(Static(module)),
        None,
    )
    return Adapted(pair, unfreeze(held) if held else inner_weights)  # type: ignore[arg-type]
