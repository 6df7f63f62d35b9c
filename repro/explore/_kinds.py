"""Benign, tempered and catastrophic overfitting, side by side."""

from collections.abc import Callable
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, regression
from repro._core import progress
from repro._core.types import Floats
from repro.explore import _task
from repro.explore._layout import DATA, TRUTH, Layout, Mark, Panel, captioned
from repro.explore._view import View

if TYPE_CHECKING:
    import xarray as xr

_SIZES, _DRAWS, _NOISE = (10, 30, 100, 300, 1_000), 49, 0.5
_GRID = (np.arange(5_000) + 0.5) / 5_000  # far finer than the points, and through none of them
_KINDS = {
    "benign": ("the kernel with spikes", "green"),
    "tempered": ("the kernel alone", "blue"),
    "catastrophic": ("the cubic spline", "red"),
}
_SPIKE = kernels.Laplace(1e-8)
_NTK = kernels.ReluNTK()


def _interpolants(kernel: kernels.Kernel, x: Floats, y: Floats) -> list[Callable[[Floats], Floats]]:
    from scipy.interpolate import CubicSpline

    spiky, order = kernels.SpikySmooth(kernel, _SPIKE, 0.02 * len(x) ** (1 / 3)), np.argsort(x)
    fits = [regression.interpolate(each, x, y) for each in (spiky, kernel)]
    return [*fits, CubicSpline(x[order], y[order], bc_type="natural")]


def _sample(target: _task.Target, draw: int, n: int) -> tuple[Floats, Floats]:
    """It contains the draw's smaller samples."""
    rng = np.random.default_rng(draw)
    x = np.r_[0, 1, rng.uniform(size=_SIZES[-1] - 2)][:n]
    return x, _task.values(target, x) + _NOISE * rng.standard_normal(n)


def _pictured(kernel: kernels.Kernel, x: Floats, y: Floats) -> "xr.Dataset":
    """A spike is far thinner than a pixel, so it is drawn by itself, from its foot to its point."""
    import xarray as xr

    fits = _interpolants(kernel, x, y)
    fine = np.sort(np.r_[_GRID, x])
    feet = np.interp(x, _GRID, smooth := fits[0](_GRID))
    curves = [np.interp(fine, _GRID, smooth), *(fit(fine) for fit in fits[1:])]
    arrays = {kind: ("place", curve) for kind, curve in zip(_KINDS, curves, strict=True)} | {
        "fine": ("place", fine),
        "x": ("point", x),
        "y": ("point", y),
        "spike_x": ("end", np.repeat(x, 3)),
        "spike_y": ("end", np.c_[feet, fits[0](x), np.nan * x].ravel()),
    }
    sizes = {"point": len(x), "place": len(fine), "end": 3 * len(x)}
    return xr.Dataset(arrays, {axis: np.arange(size) for axis, size in sizes.items()})


def _verdicts(found: "xr.Dataset") -> dict[str, tuple[str, bool]]:
    """For each kind, what its fit's error should do as points are added, and whether it does."""
    benign, tempered, catastrophic = (found[f"{kind}_error"] for kind in _KINDS)
    fits = dict(zip(_KINDS, (found.miss < 1e-6).all("n").values, strict=True))
    does = {
        "benign": ("falls", _task.falls(benign, "n")),
        "tempered": ("stays level", tempered.max() < 1.5 * tempered.min()),
        "catastrophic": ("grows", _task.falls(-catastrophic, "n")),
    }
    return {kind: (verb, bool(holds and fits[kind])) for kind, (verb, holds) in does.items()}


def kinds(
    kernel: kernels.Kernel = _NTK, target: _task.Target = _task.sine, *, caption: str | None = None
) -> View:
    """Slide the number of points under three fits that all meet every point.

    Args:
        kernel: A kernel on the line, for the first two fits. A fit is called benign or tempered
            only if it is.
        target: The truth, as a function of an array of points in [0, 1].
        caption: Your own words above the view. By default it names the kernel, and says what holds
            for it at every position of the sliders.

    Returns:
        The view.

    Example:
        >>> from repro.explore import kinds
        >>> last = kinds().dataset.isel(n=-1)
        >>> bool(last.benign_error < last.tempered_error < last.catastrophic_error)
        True
    """
    import xarray as xr

    truth, scores = _task.values(target, _GRID), []
    for n, draw in progress.track([*product(_SIZES, range(_DRAWS))], "fits"):
        x, y = _sample(target, draw, n)
        misses = [fit(np.r_[x, _GRID]) - np.r_[y, truth] for fit in _interpolants(kernel, x, y)]
        scores.append([_task.mean_square(part) for part in np.split(np.array(misses), [n], 1)])
    training, test = np.reshape(scores, (len(_SIZES), _DRAWS, 2, -1)).transpose(2, 0, 1, 3)
    # The spline's error has no mean, since two points may be as close as they like.
    medians = np.median(test, 1)
    typical = int((np.log(test / medians[:, None]) ** 2).sum((0, 2)).argmin())
    cells = [_pictured(kernel, *_sample(target, typical, n)) for n in _SIZES]
    found = xr.concat(cells, "n", join="outer").assign_coords(n=list(_SIZES), grid=_GRID[::10])
    found = found.assign(
        truth=("grid", truth[::10]),
        miss=(("n", "kind"), np.median(training, 1)),
    ).assign({f"{k}_error": ("n", own) for k, own in zip(_KINDS, medians.T, strict=True)})
    found["training_error"] = found.miss.max("kind")
    found = found.assign({f"{k}_curve": found[f"{k}_error"].rename(n="size") for k in _KINDS})
    verdicts, panels, marks, lessons = _verdicts(found), [], [], dict[str, object]()
    for kind, (name, colour) in _KINDS.items():
        verb, holds = verdicts[kind]
        lessons[f"The test error of {name} {verb} as points are added, which is called {kind}."] = (
            holds
        )
        spikes = [Mark("spike_x", "spike_y", "its spikes", colour, "faint")] * (kind == "benign")
        own = [*spikes, DATA, Mark("fine", kind, "the fit", colour), TRUTH]
        title = f"{kind}: {name}" if holds else name
        panels.append(Panel(title.capitalize(), "x", "y", _task.span(truth, 2), own))
        marks += [
            Mark("size", f"{kind}_curve", name, colour),
            Mark("n", f"{kind}_error", "", colour, "ring"),
        ]
    panels.append(
        Panel("The median test error", "points n", "test error", (1e-3, 10), marks, True, True)
    )
    setting = (
        f"The kernel is {'that of a very wide ReLU network' if kernel is _NTK else kernel}. "
        f"You see the most typical of {_DRAWS} draws, and the errors are their medians."
    )
    meets: dict[str, object] = {"All three fits meet every point.": (found.miss < 1e-6).all()}
    return View(
        found,
        Layout(
            "Benign, tempered, catastrophic",
            captioned(caption, setting, meets | lessons),
            {"n": ("points n", 1)},
            panels,
            {"training_error": "training error"}
            | {f"{kind}_error": f"test error of {name}" for kind, (name, _) in _KINDS.items()},
        ),
    )
