"""Benign, tempered and catastrophic overfitting, side by side."""

from collections.abc import Callable

import numpy as np

from repro import kernels, regression, theory
from repro._core import progress
from repro._core.types import Floats
from repro.explore import _task
from repro.explore._layout import DATA, TRUTH, Layout, Mark, Panel
from repro.explore._view import View

_SIZES, _DRAWS, _NOISE = (10, 20, 40, 80, 160, 320, 640), 24, 0.5
_KINDS = {
    "benign": ("Benign: a kernel with spikes", "green"),
    "tempered": ("Tempered: the kernel alone", "blue"),
    "catastrophic": ("Catastrophic: the least weights", "red"),
}
_BESIDE = 1e-6  # where a spike has ended
_NTK = kernels.ReluNTK()


def _interpolants(kernel: kernels.Kernel, x: Floats, y: Floats) -> list[Callable[[Floats], Floats]]:
    spiky = kernels.SpikySmooth(kernel, kernels.Laplace(_BESIDE / 100), 0.02 * len(x) ** (1 / 3))
    knots = theory.least_norm_relu(x, y)
    fits = [regression.interpolate(each, x, y) for each in (spiky, kernel)]
    return [*fits, lambda new: np.interp(new, *knots)]


def kinds(kernel: kernels.Kernel = _NTK, target: _task.Target = _task.sine) -> View:
    """Slide the number of points under three fits that all meet every point.

    Args:
        kernel: A kernel on the line, for the first two fits. The titles are true of rough ones.
        target: The truth, as a function of an array of points in [0, 1].

    Returns:
        The view.

    Example:
        >>> last = kinds().dataset.isel(n=-1)
        >>> bool(last.benign_typical < last.tempered_typical < last.catastrophic_typical)
        True
    """
    import xarray as xr

    grid, cells = np.linspace(0, 1, 1_001), []
    truth = _task.values(target, grid)
    for n in progress.track(_SIZES, "fits"):
        errors = []
        for draw in reversed(range(_DRAWS)):  # it ends with the first, which is drawn
            rng = np.random.default_rng([n, draw])
            x = np.r_[0, np.sort(rng.uniform(size=n - 2)), 1]
            y = _task.values(target, x) + _NOISE * rng.standard_normal(n)
            fits = _interpolants(kernel, x, y)
            errors.append([_task.mean_square(fit(grid[1:-1]) - truth[1:-1]) for fit in fits])
        fine = np.sort(np.r_[grid, x - _BESIDE, x, x + _BESIDE])
        cell: dict[str, object] = {"x": ("point", x), "y": ("point", y), "fine": ("place", fine)}
        for kind, fit, own in zip(_KINDS, fits, np.transpose(errors), strict=True):
            cell |= {kind: ("place", fit(fine)), f"{kind}_error": own[-1]}
            cell[f"{kind}_typical"] = np.median(own)
        cell["training_error"] = max(_task.mean_square(fit(x) - y) for fit in fits)
        cells.append(xr.Dataset(cell, {"point": np.arange(n), "place": np.arange(len(fine))}))
    found = xr.concat(cells, "n", join="outer").assign_coords(n=list(_SIZES), grid=grid)
    found = found.assign({f"{k}_curve": found[f"{k}_typical"].rename(n="size") for k in _KINDS})
    curves = [Mark("size", f"{k}_curve", k, colour) for k, (_, colour) in _KINDS.items()]
    rings = [Mark("n", f"{k}_typical", "", colour, "ring") for k, (_, colour) in _KINDS.items()]
    return View(
        found.assign(truth=("grid", truth)),
        Layout(
            "Benign, tempered, catastrophic",
            "All three fits pass through every point, and the third is the ReLU network that "
            "does so with the least weights. Add points, and watch the test error: it falls "
            "where overfitting is <i>benign</i>, stays level where it is <i>tempered</i>, and "
            "grows, here slowly, where it is <i>catastrophic</i>.",
            {"n": ("points n", 2)},
            [
                *(
                    Panel(
                        title,
                        "x",
                        "y",
                        _task.span(truth, 3),
                        [Mark("fine", kind, "the fit", colour), TRUTH, DATA],
                    )
                    for kind, (title, colour) in _KINDS.items()
                ),
                Panel(
                    f"The median test error of {_DRAWS} draws",
                    "points n",
                    "test error",
                    (1e-3, 10),
                    [*curves, *rings],
                    log_x=True,
                    log_y=True,
                ),
            ],
            {"training_error": "training error of each"}
            | {f"{k}_error": f"test error, {k}" for k in _KINDS},
        ),
    )
