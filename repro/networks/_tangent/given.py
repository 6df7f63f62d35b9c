"""The variables at which an empirical kernel is taken."""

import jax
import numpy as np

from repro._core.types import PyTree
from repro.errors import InputError
from repro.networks._adapters import adapt
from repro.networks._pair import Network, Pair, Variables


def pair_and_variables(network: Network, given: PyTree) -> tuple[Pair, Variables]:
    pair, held = adapt(network)
    if isinstance(network, Pair):
        return pair, given
    variables = (held and pair.holding(held)) if given is None else pair.variables_of(given)
    if not isinstance(variables, dict) or "params" not in variables:
        raise InputError(
            "variables must be what `initial_variables` returns, or a History's `params`. They "
            "may be None only for a module that holds its own."
        )
    return pair, variables


def precision_of(variables: Variables) -> str:
    leaves = jax.tree.leaves(variables["params"])
    return "float64" if any(getattr(a, "dtype", None) == np.float64 for a in leaves) else "float32"
