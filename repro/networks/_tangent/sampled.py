"""The empirical kernel of any network, averaged over fresh weights."""

from typing import Literal, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from repro._core import checks, memory, precision, progress
from repro._core.types import Floats
from repro.networks._adapters import drawing
from repro.networks._model import Model
from repro.networks._pair import Network
from repro.networks._tangent.empirical import empirical_nngp, finite_kernel
from repro.networks._tangent.kernel import TangentKernel


class Sampled(NamedTuple):
    """A kernel's mean over networks, and the standard error of that mean. Both are (n1, n2)."""

    mean: Floats
    error: Floats


def sampled_kernel(
    module: Network,
    x1: ArrayLike,
    x2: ArrayLike | None = None,
    draws: int = 64,
    kind: Literal["ntk", "nngp"] = "ntk",
    seed: int = 0,
) -> Sampled:
    """Average a network's empirical kernel over fresh weights, at the width that it has.

    It takes any architecture, also those that `limit_of` refuses. The networks compute in float32,
    in evaluation mode, and several outputs are averaged.

    Args:
        module: Any network that the trainers take, if it can draw fresh weights.
        x1: Inputs (n1, …).
        x2: Inputs (n2, …). By default they are x1.
        draws: The number of networks.
        kind: "ntk", or "nngp" for the product of the outputs.
        seed: The seed of the draws.

    Returns:
        The arrays `mean` and `error`, each (n1, n2). The second is the first's standard error.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import sampled_kernel
        >>> sampled_kernel(nn.Dense(1), [[1.0]], [[2.0]], draws=2)  # ⟨x,x'⟩ + 1 at any weights
        Sampled(mean=array([[3.]]), error=array([[0.]]))
    """
    checks.choice("kind", kind, ("ntk", "nngp"))
    checks.count("draws", draws, minimum=2)
    first = checks.examples("x1", x1)
    second = None if x2 is None else checks.examples("x2", x2, first.shape[1:])
    model = Model.of(drawing(module), first.shape[1:])
    shape = len(first), len(first if second is None else second)
    what = f"A kernel of {shape[0]:,} × {shape[1]:,} points"
    memory.require(what, 40 * shape[0] * shape[1], "Use fewer points.")
    mean, squares = np.zeros(shape), np.zeros(shape)
    seeds = np.random.default_rng(checks.count("seed", seed, minimum=0)).integers(2**31, size=draws)
    with precision.training("float32"):
        given = [model.inputs(x).astype(np.float32) for x in (first, second) if x is not None]
        example, initial = given[0][:1].astype(model.zeros(1).dtype), jax.jit(model.initial)
        for done, own in progress.track(enumerate(seeds.tolist(), 1), "networks"):
            variables = initial(own, example if len(example) else None)
            if kind == "ntk":
                values = np.asarray(TangentKernel(model.pair, variables)(*given))
            else:
                values = empirical_nngp(model.pair, variables, *given)
            change = finite_kernel(model, values) - mean  # by Welford's recurrence
            mean += change / done
            squares += change * (values - mean)
    return Sampled(mean, (squares.clip(0) / (draws - 1) / draws) ** 0.5)
