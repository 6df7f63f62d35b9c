"""Any rule of Optax, called as the guides of Flax and Optax call it: on the tree of parameters."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import TypeAlias

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array

from repro._core import checks
from repro._core.types import PyTree
from repro.errors import InputError

Optimiser: TypeAlias = float | optax.Schedule | optax.GradientTransformation | optax.MultiSteps
BatchLoss: TypeAlias = Callable[[PyTree], Array]

_REFUSED = {
    "LookaheadState": "optax.lookahead keeps two sets of parameters",
    "DifferentiallyPrivateAggregateState": "optax.contrib.dpsgd needs a gradient for each example",
}
_plain_sgd = lru_cache(256)(optax.sgd)  # one object for each rate, so compiled code is found again


def rule_of(optimiser: Optimiser) -> optax.GradientTransformation:
    if hasattr(optimiser, "init") and hasattr(optimiser, "update"):
        return (
            optax.GradientTransformation(*optimiser) if isinstance(optimiser, tuple) else optimiser
        )  # type: ignore[return-value]
    if not callable(optimiser):
        name = "The learning rate"
        return _plain_sgd(checks.one_number(name, checks.positive(name, optimiser)))
    try:
        (rate,) = jax.tree.leaves(jax.eval_shape(optimiser, 0))
    except (TypeError, ValueError):
        rate = None
    if rate is None or rate.shape:
        raise InputError(
            f"{getattr(optimiser, '__name__', optimiser)} is neither an optimiser nor a schedule "
            "in jax.numpy. Give a rule with its settings, such as optax.adam(0.001)."
        )
    return _plain_sgd(optimiser)


def stepped(
    rule: optax.GradientTransformation,
    state: optax.OptState,
    params: PyTree,
    value: Array,
    gradient: PyTree,
    loss: BatchLoss,
) -> tuple[PyTree, optax.OptState]:
    """The parameters and the state after one update, for which `loss` is that of the batch."""
    # Rules ignore what they do not need, and XLA then does not compute it.
    offered = {"value": value, "grad": gradient, "value_fn": loss}
    if any(_states(state, "SophiaState")):
        offered["obj_fn"] = loss
    if any(_states(state, "SAMState")):
        offered["grad_fn"] = lambda at, _: jax.grad(loss)(at)
    given = rule.gradient_transformation() if isinstance(rule, optax.MultiSteps) else rule
    names = inspect.signature(given.update).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in names.values()):
        offered = {name: each for name, each in offered.items() if name in list(names)[3:]}
    updates, new = given.update(gradient, state, params, **offered)  # type: ignore[call-arg]
    new = jax.tree.map(lambda a, old: jnp.asarray(a, jnp.result_type(old)), new, state)
    return optax.apply_updates(params, updates), new


def _states(state: optax.OptState, kind: str) -> Iterator[PyTree]:
    """The states of this class, wherever they are nested."""

    def is_wanted(part: object) -> bool:
        return type(part).__name__ == kind

    return filter(is_wanted, jax.tree.leaves(state, is_leaf=is_wanted))


def is_evaluated_elsewhere(state: optax.OptState) -> bool:
    return any(_states(state, "ScheduleFreeState")) or any(_states(state, "SAMState"))


def evaluated(state: optax.OptState, params: PyTree) -> PyTree:
    """The parameters that a rule means as its result, which may not be those that it moves."""

    def where_it_acts(function: Callable[[Array, Array], Array], own: PyTree) -> PyTree:
        return jax.tree.map(
            lambda a, b: a if b is None or isinstance(b, optax.MaskedNode) else function(a, b),
            params,
            own,
        )

    for sam in _states(state, "SAMState"):  # between two updates it stands at a worse point
        if sam.cache is not None:
            away = sam.steps_since_sync > 0
            params = where_it_acts(lambda a, b, away=away: jnp.where(away, b, a), sam.cache)  # type: ignore[misc]
    for free in _states(state, "ScheduleFreeState"):
        params = where_it_acts(lambda y, z, b=free.b1: (y - (1 - b) * z) / b, free.z)  # type: ignore[misc]
    return params


def require_usable(rule: optax.GradientTransformation, shapes: PyTree) -> None:
    """Refuse, before any work, a rule that cannot move parameters of these shapes."""

    def trial(params: PyTree) -> PyTree:
        state, loss = rule.init(params), optax.tree.sum
        for kind, reason in _REFUSED.items():
            if any(_states(state, kind)):
                raise InputError(f"{reason}, which train_sgd does not give it. Take another rule.")
        params, state = stepped(rule, state, params, loss(params), params, loss)
        return evaluated(state, params)

    try:
        jax.eval_shape(trial, shapes)
    except InputError:
        raise
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        keys = (
            f", with the keys {', '.join(map(str, shapes))}" if isinstance(shapes, Mapping) else ""
        )
        raise InputError(
            f"The optimiser cannot be applied: {error} It is given the batch's value, grad and "
            f"value_fn, and the tree of parameters{keys}."
        ) from error
