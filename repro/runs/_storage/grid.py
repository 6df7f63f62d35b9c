"""A computation over a grid, whose points are stored as they finish."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from repro._core import progress, threads
from repro.errors import InputError
from repro.runs import _axes, _stacking
from repro.runs._config import Config, plain
from repro.runs._storage.parts import Parts

if TYPE_CHECKING:
    import xarray as xr

C = TypeVar("C", bound=Config)


def grid(
    measure: Callable[..., _axes.Arrays],
    config: C | Callable[..., C],
    axes: Mapping[str, Sequence[object]],
    parts: Parts | None = None,
    *,
    label: str | None = None,
    keep: bool = False,
    threaded: bool = False,
) -> "xr.Dataset":
    """Call `measure(config, **point)` at every point of a grid, and join what it returns.

    Args:
        measure: It returns arrays, in any form that `Result` takes, and depends on nothing but its
            arguments.
        config: The settings. A part is shared by all runs in which they are equal, so leave at
            their defaults those that it does not need. It may be a function of the point.
        axes: For each name, the numbers or texts that it takes.
        parts: What `compute` was given. With it, each finished point is stored, and a run that was
            interrupted goes on where it was.
        label: The name of a point's file, such as "n{n}". By default it is made from the point.
        keep: At the `paper` preset, keep the parts after the result is stored, for other runs.
        threaded: Take one point on each core at once. `measure` must then be safe in threads.

    Returns:
        A dataset with these axes in front. Where points differ in their own coordinates or arrays,
        what a point lacks is NaN. An attribute in which they differ becomes a coordinate.

    Example:
        >>> from repro.runs import Config, grid
        >>> found = grid(lambda config, n: {"root": n**0.5}, Config(), {"n": [4, 9]})
        >>> found.root.sel(n=9).item()
        3.0
    """
    parts, values = parts or Parts(), {name: plain(name, each) for name, each in axes.items()}
    for name, each in values.items():
        if not (isinstance(each, tuple) and all(map(np.isscalar, each))):
            raise InputError(
                f"The axis {name} needs a list of numbers or texts; got {axes[name]!r}."
            )
    distinct = {name: list(dict.fromkeys(each)) for name, each in values.items()}  # type: ignore[call-overload]
    title = getattr(getattr(measure, "func", measure), "__name__", "part").strip("_<>")
    if label is None:
        parts._grids[title] += 1  # a second grid of one function may have been given other data
        again = "" if parts._grids[title] == 1 else f".{parts._grids[title]}"
        label = "-".join([title + again, *(f"{name}_{{{name}}}" for name in axes)])
    function, earlier, wanted = parts._function(measure), list(parts.environments), {}
    for place in itertools.product(*distinct.values()):
        point = dict(zip(axes, place, strict=True))
        own = config if isinstance(config, Config) else config(**point)
        wanted[place] = parts._part(label.format(**point), own, point, function)
    finished: list[xr.Dataset] = []

    def cell(place: tuple) -> "xr.Dataset":
        finished.append(found := parts._get(measure, wanted[place], keep))
        _stacking.require_joinable([finished[0], found], axes)  # before the rest of the work
        return found

    places = list(wanted)
    if not (threaded and len(places) > 1):
        return _stacking.stacked({at: cell(at) for at in progress.track(places, title)}, distinct)
    cells = dict(zip(places, threads.mapped(cell, places, title), strict=True))
    # The origins are listed in the order of the grid, and not in that of finishing.
    names = [*earlier, *(part.name for part in wanted.values()), *parts.environments]
    parts.environments = {name: parts.environments[name] for name in dict.fromkeys(names)}
    return _stacking.stacked(cells, distinct)
