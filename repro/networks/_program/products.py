"""The matrix products and convolutions in which a program uses its weights.

Each is a product h·W with the inputs h (uses, in). A convolution's inputs are its patches.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from repro.networks._program import walk

_REARRANGING = "reshape", "transpose", "squeeze", "broadcast_in_dim", "rev"
_KEEPING = "convert_element_type", "copy", "copy_p"


class _View(NamedTuple):
    """A value that is a weight, rearranged and times a number."""

    value: Array  # it is kept alive, since it is found by its id
    place: int
    steps: tuple[str, ...] = ()
    scale: Array | float = 1.0


class Use(NamedTuple):
    inputs: Float[Array, "uses in"]
    fan_out: int
    arrangement: tuple  # uses with the same one agree on which entry of the weight is which
    taps: int = 1  # blocks of equal width that the inputs were joined from


def _is_real(*arrays: Any) -> bool:  # noqa: ANN401
    return all(jnp.issubdtype(jnp.result_type(each), jnp.floating) for each in arrays)


def _patches(
    x: Array, taps: Sequence[int], places: Sequence[int], settings: Mapping[str, Any]
) -> Array:
    """From (n, *pixels, channels). XLA's own are a grouped convolution, and slow on a CPU."""
    edges = [
        (*each, gap - 1)
        for each, gap in zip(settings["padding"], settings["lhs_dilation"], strict=True)
    ]
    padded = jax.lax.pad(x, jnp.zeros((), x.dtype), [(0, 0, 0), *edges, (0, 0, 0)])
    strides, shifted = np.array(settings["window_strides"]), []
    for tap in itertools.product(*map(range, taps)):
        first = np.multiply(tap, settings["rhs_dilation"])
        last = first + (np.array(places) - 1) * strides
        shifted.append(padded[:, *map(slice, first, last + 1, strides)])
    return jnp.hstack([each.reshape(len(x) * math.prod(places), -1) for each in shifted])


class Watcher:
    """A rule for `walk.interpreted`, which finds the `uses` of each weight, by its place.

    A weight's `nudges` (uses, out) are added to the results of its products, so that the gradient
    in them is the one at those results. `opaque` are the weights that any other operation reads.
    """

    def __init__(self, weights: Sequence[Array], nudges: Mapping[int, Array]) -> None:
        self._views = {id(weight): _View(weight, place) for place, weight in enumerate(weights)}
        self._nudges = nudges
        self.uses: dict[int, list[Use]] = {}
        self.opaque: set[int] = set()

    def _nudge(self, view: _View, use: Use) -> Array:
        earlier = self.uses.setdefault(view.place, [])
        start = sum(len(each.inputs) for each in earlier)
        earlier.append(use._replace(arrangement=(view.steps, use.arrangement)))
        if view.place not in self._nudges:
            return jnp.zeros((len(use.inputs), use.fan_out))
        return view.scale * self._nudges[view.place][start : start + len(use.inputs)]

    def _product(
        self, view: _View, side: int, other: Array, result: Array, contracted: Sequence
    ) -> Array:
        axes = contracted[1 - side]
        fan_in = math.prod(other.shape[axis] for axis in axes)
        inputs = jnp.moveaxis(other, axes, range(-len(axes), 0)).reshape(-1, fan_in)
        nudge = self._nudge(view, Use(inputs, view.value.size // fan_in, tuple(contracted[side])))
        return (nudge if side else nudge.T).reshape(result.shape)

    def _convolution(
        self, view: _View, x: Array, result: Array, settings: Mapping[str, Any]
    ) -> Array:
        of_x, of_filter, of_result = settings["dimension_numbers"]
        taps = [view.value.shape[axis] for axis in of_filter[2:]]
        order = of_result[0], *of_result[2:], of_result[1]
        shape = [result.shape[axis] for axis in order]
        inputs = _patches(x.transpose(of_x[0], *of_x[2:], of_x[1]), taps, shape[1:-1], settings)
        nudge = self._nudge(view, Use(inputs, shape[-1], ("filter", of_filter), math.prod(taps)))
        return nudge.reshape(shape).transpose(np.argsort(order))

    def _viewed(
        self, view: _View, side: int, equation: walk.JaxprEqn, operands: list, result: Array
    ) -> _View | None:
        name = equation.primitive.name
        if result.size != view.value.size or not _is_real(result):
            return None
        if name in _KEEPING:
            return view._replace(value=result)
        if name in _REARRANGING:
            return view._replace(value=result, steps=(*view.steps, f"{name}{equation.params}"))
        if (name == "mul" or (name, side) == ("div", 0)) and not np.ndim(
            factor := operands[1 - side]
        ):
            return view._replace(
                value=result, scale=view.scale * (factor if name == "mul" else 1 / factor)
            )
        return None

    def __call__(self, equation: walk.JaxprEqn, operands: list[Any]) -> Sequence[Any]:
        results, name, settings = (
            walk.applied(equation, operands),
            equation.primitive.name,
            equation.params,
        )
        read = [
            (side, self._views[id(each)])
            for side, each in enumerate(operands)
            if id(each) in self._views
        ]
        if not read:
            return results
        *others, (side, view) = sorted(read, key=lambda each: each[1].value.size)
        self.opaque |= {each.place for _, each in others}
        is_plain = len(results) == 1 and _is_real(*operands, *results) and results[0].size
        if is_plain and name == "dot_general" and not settings["dimension_numbers"][1][0]:
            nudge = self._product(
                view,
                side,
                jnp.asarray(operands[1 - side]),
                results[0],
                settings["dimension_numbers"][0],
            )
        elif (
            is_plain
            and (name, side) == ("conv_general_dilated", 1)
            and settings["feature_group_count"] == settings["batch_group_count"] == 1
        ):
            nudge = self._convolution(view, jnp.asarray(operands[0]), results[0], settings)
        else:
            if viewed := is_plain and self._viewed(view, side, equation, operands, results[0]):
                self._views[id(results[0])] = viewed
            else:
                self.opaque.add(view.place)
            return results
        return [results[0] + nudge.astype(results[0].dtype)]
