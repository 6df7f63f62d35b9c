"""How large a network is, from the program of one call."""

import math
from typing import NamedTuple

from repro.networks._program import walk


class Sizes(NamedTuple):
    """In elements. A layer's are those of one example."""

    outputs: int = 0
    parameters: int = 0
    variables: int = 0  # with the state
    widest_layer: int = 1
    all_layers: int = 1
    convolves: bool = False


def layers(program: walk.ClosedJaxpr, rows: int) -> list[int]:
    """The size for one example of each result that has an axis of `rows`."""
    shapes = [getattr(each.aval, "shape", ()) for step in program.eqns for each in step.outvars]
    return [math.prod(shape) // rows for shape in shapes if rows in shape]


def convolves(program: walk.ClosedJaxpr) -> bool:
    return any(each.primitive.name == "conv_general_dilated" for each, _ in walk.equations(program))
