"""A network's kernel at infinite width, as a kernel for the solvers."""

import math
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from repro._core import checks, memory, precision, references, xla
from repro._core.pytree import static
from repro.errors import InputError
from repro.kernels import Kernel, _Cut, _Stages
from repro.networks._adapters import drawing
from repro.networks._limit import nodes
from repro.networks._limit.evaluation import Graph, Kind
from repro.networks._limit.reader import read
from repro.networks._model import Model, looks_up_inputs
from repro.networks._pair import Network, Pair
from repro.networks._plan import plan

_COPIES = 12  # of the largest covariance, which a pair needs at once
_CHECKED_AT_ONCE = 64


@lru_cache(64)
def _graph(pair: Pair, shape: tuple[int, ...]) -> Graph:
    graph = read(Model.of(pair, shape))
    what = f"The kernel of {pair.name} for one pair of examples"
    memory.require(what, 8 * _COPIES * graph.held, "Use smaller images, or pool in a stride first.")
    return graph


@lru_cache(64)
def _stages_of(graph: Graph, kind: Kind) -> _Stages:
    exactly = jax.default_matmul_precision("highest")
    of_rows, of_pairs = exactly(graph.sides), exactly(partial(graph.kernel, kind))
    return _Stages(xla.on_one_core(of_rows), xla.on_one_core(of_pairs), keeps_to_one_core=True)


class LimitKernel(Kernel):
    pair: Pair = static()
    kind: Kind = static(default="ntk")

    def __getstate__(self) -> dict[str, object]:
        return references.Pickled(vars(self))  # type: ignore[return-value]

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(references.unwrapped(state))

    def __repr__(self) -> str:
        return f"<{self.kind.upper()} of {self.pair.name} at infinite width>"

    def _at_the_start(self) -> Kernel:
        return LimitKernel(self.pair, "nngp")

    def takes_images(self) -> bool:
        return True

    def takes_codes(self, shape: tuple[int, ...]) -> bool:
        return looks_up_inputs(self.pair, shape)

    def most_rows(self, shape: tuple[int, ...]) -> int:
        return max(2, math.isqrt(plan().covariance_tile // _graph(self.pair, shape).elements))

    def work_per_row(self, shape: tuple[int, ...]) -> int:
        elements = _graph(self.pair, shape).elements
        return 0 if elements == 1 else elements * self.most_rows(shape)

    def _stages(self, shape: tuple[int, ...]) -> _Stages | None:
        if (graph := _graph(self.pair, shape)).elements == 1:
            return None
        stages = _stages_of(graph, self.kind)
        return stages._replace(of_rows=lambda x: stages.of_rows(x.reshape(len(x), *shape)))

    def _require_suitable(self, x: np.ndarray) -> None:
        graph = _graph(self.pair, x.shape[1:])
        Model.of(self.pair, x.shape[1:]).inputs(x)
        if not (len(x) and graph.can_fail):
            return
        cut = _Cut(len(x), min(_CHECKED_AT_ONCE, self.most_rows(x.shape[1:])))
        for rows, block in zip(cut.slices, cut.blocks(x.astype(float)), strict=True):
            with jax.core.eval_context(), precision.float64():
                sides = jax.device_get(_stages_of(graph, self.kind).of_rows(block))
            for node, side in zip(graph.order, sides, strict=True):
                if isinstance(side, np.ndarray) and (odd := np.isnan(side).nonzero()[0]).size:
                    raise InputError(f"Row {rows.start + odd[0]} {_fault(self.pair, node)}")

    def evaluate(self, x1: Array, x2: Array) -> Array:
        graph = _graph(self.pair, x1.shape[1:])
        if not (len(x1) and len(x2)):
            return jnp.zeros((len(x1), len(x2)), x1.dtype)
        first = graph.sides(x1)
        return graph.kernel(self.kind, first, first if x2 is x1 else graph.sides(x2))


def _fault(pair: Pair, node: nodes.Node) -> str:
    if isinstance(node, nodes.Activation):
        return (
            f"gives an activation of {pair.name} inputs with a standard deviation above "
            f"{node.expectations.largest_std:.2g}, beyond which its expectations are not resolved. "
            "Scale x down, or use networks.sampled_kernel."
        )
    if isinstance(node, nodes.Parameter):
        return f"has a token that {pair.name} does not know."
    return f"makes {pair.name} give NaN. Look there for a value outside the domain of a function."


def derived(network: Network, kind: Kind) -> LimitKernel:
    return LimitKernel(drawing(network), kind)


def limit_of(module: Network, kind: Kind = "ntk") -> Kernel:
    """Find a network's kernel at infinite width, from its traced program.

    It is the kernel that `empirical_ntk` has on average over fresh weights, to leading order in the
    hidden widths, for normal weights with the network's own variances and fan-ins. The network is
    read at the kernel's first call, and refused there if it has no closed form.

    Args:
        module: Any network that the trainers take, if it can draw fresh weights. Its own method
            `limit_ntk` is used if it has one.
        kind: "ntk", or "nngp" for the second moment of the outputs at the start.

    Returns:
        A kernel for the solvers and the estimators, averaged over the outputs.

    Example:
        >>> import flax.linen as nn
        >>> from repro.networks import limit_of
        >>> normal = nn.initializers.normal(1.0)
        >>> network = nn.Sequential([nn.Dense(100, kernel_init=normal), nn.relu, nn.Dense(1)])
        >>> limit_of(network, "nngp")([[2.0]]).round(4)  # E relu(2z)²
        array([[2.]])
    """
    checks.choice("kind", kind, ("ntk", "nngp"))
    own = getattr(module, "limit_ntk" if kind == "ntk" else "_limit_nngp", None)
    return own() if own and not isinstance(module, type) else derived(module, kind)
