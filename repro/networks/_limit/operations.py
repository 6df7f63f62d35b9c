"""The kinds of JAX's operations, and the refusal of one."""

import linecache
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import numpy as np

from repro.errors import InputError
from repro.networks._program import walk

ELEMENTWISE = frozenset(
    """abs acos acosh add add_any and asin asinh atan atan2 atanh bitcast_convert_type cbrt ceil
    clamp convert_element_type copy copy_p cos cosh div eq erf erf_inv erfc exp exp2 expm1 floor ge
    gt integer_pow is_finite le lgamma log log1p logistic lt max min mul ne neg nextafter not or pow
    reduce_precision rem round rsqrt select_n shift_right_logical sign sin sinh sqrt square
    stop_gradient sub tan tanh xor""".split()  # noqa: SIM905
)
# Those that only move entries. The joining ones take them from all their operands.
JOINING = frozenset({"concatenate", "stack"})
REARRANGING = JOINING | frozenset(
    """broadcast_in_dim dynamic_slice gather pad reshape rev slice split squeeze tile transpose
    unstack""".split()  # noqa: SIM905
)
FLUCTUATES = "takes a sum over the channels of a hidden layer, whose fluctuation matters"
_LIBRARIES = "jax", "flax", "equinox", "jaxtyping"
_SAMPLE_IT = (
    "networks.sampled_kernel(model, x) estimates the kernel of any model from finite networks."
)


class NoRule(Exception):
    """The operation at hand, or the one that is named, has no known limit."""

    def __init__(self, reason: str, equation: walk.JaxprEqn | None = None) -> None:
        self.reason, self.equation = reason, equation


def _place(equation: walk.JaxprEqn) -> str:
    """The user's line, or else the library's."""
    inside = list(takewhile(lambda f: not f[0].endswith("_pair.py"), walk.frames(equation)))
    for skipped in (*_LIBRARIES, "repro"), ("jax",):
        for file, line in inside:
            if not walk.is_in(file, *skipped) and not file.endswith("contextlib.py"):
                return f" at {file}:{line} ({linecache.getline(file, line).strip() or '…'})"
    return ""


def refusal(network: str, reason: str, equation: walk.JaxprEqn | None = None) -> InputError:
    culprit = ""
    if equation:
        inner = walk.inner(equation)
        name = inner[0].jaxpr.debug_info.func_name if inner else equation.primitive.name
        name = name if equation.primitive.name.startswith("custom") else equation.primitive.name
        culprit = f"the operation {name}{_place(equation)} "
    return InputError(
        f"{network} has no kernel in closed form at infinite width: {culprit}{reason}. {_SAMPLE_IT}"
    )


def is_uniform(array: Any) -> bool:  # noqa: ANN401
    flat = np.ravel(array)
    return bool(flat.size) and (flat.size == 1 or bool((flat == flat[0]).all()))


def origins(equation: walk.JaxprEqn, operands: Sequence[Any]) -> list[np.ndarray]:
    """For each entry that a rearrangement gives, its index among those that it takes, or −1."""
    name, given, start = equation.primitive.name, list(operands), 0
    for side in range(len(given) if name in JOINING else 1):
        like = equation.invars[side].aval
        given[side] = np.arange(start, start := start + like.size, dtype=float).reshape(like.shape)
    if name == "pad":
        given[1] = np.float64(-1)
    found = walk.applied(equation, given)
    return [np.nan_to_num(np.asarray(each), nan=-1).astype(np.int64) for each in found]


def labelled(*arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of the distinct tuples of whole numbers: where each first occurs, and each entry's number."""
    keys = np.zeros((), np.int64)
    for array in arrays:
        keys = keys * (array.max() + 2) + array + 1
    _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
    return firsts, labels.reshape(np.shape(keys))


def distinct_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """In their order, and each row's number among them. A hash is far quicker than sorting."""
    hashes = matrix @ np.random.default_rng(0).integers(2**62, size=matrix.shape[1])
    _, firsts, numbers = np.unique(hashes, return_index=True, return_inverse=True)
    return matrix[np.sort(firsts)], firsts.argsort().argsort()[numbers]
