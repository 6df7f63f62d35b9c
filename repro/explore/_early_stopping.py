"""Early stopping: a kernel's fit over the time of training."""

from typing import TYPE_CHECKING

import numpy as np

from repro import kernels, regression
from repro._core.types import Floats
from repro.explore import _task
from repro.explore._layout import DATA, ERRORS, FLOOR, TRUTH, Layout, Mark, Panel, captioned
from repro.explore._view import View

if TYPE_CHECKING:
    import xarray as xr

_TIMES = np.outer(10.0 ** np.arange(-1, 7), [1, 2, 5]).ravel()
_SIZES, _NOISES = (9, 17, 33, 65, 129), (0.0, 0.25, 0.5, 1.0)
_GRID = np.linspace(0, 1, 513)  # each sample lies on it, and contains the smaller ones
_NTK = kernels.ReluNTK()


def _at_size(kernel: kernels.Kernel, truth: Floats, n: int) -> "xr.Dataset":
    import xarray as xr

    rows, noises = np.arange(0, len(_GRID), (len(_GRID) - 1) // (n - 1)), np.array(_NOISES)
    drawn = np.random.default_rng(0).standard_normal(len(_GRID))[rows]
    columns, mixes = (
        _task.with_unit_noises(truth[rows]),
        np.c_[noises * 0 + 1, np.outer(noises, drawn)],
    )
    fits = regression.gradient_flow(kernel, _GRID[rows], columns, _TIMES, solver="dense")(_GRID)
    wanted, y = np.pad(truth[:, None], ((0, 0), (0, n))), mixes @ columns.T
    shown = (fits @ mixes.T).swapaxes(1, 2)
    return xr.Dataset(
        {
            "fit": (("t", "noise", "grid"), shown),
            "training_error": (
                ("t", "noise"),
                _task.over_noise((fits[:, rows] - columns)[:, None], noises),
            ),
            "test_error": (("t", "noise"), _task.over_noise((fits - wanted)[:, None], noises)),
            "x": ("point", _GRID[rows]),
            "y": (("noise", "point"), y),
            "straight": (("noise", "grid"), [np.interp(_GRID, _GRID[rows], own) for own in y]),
        },
        {"point": np.arange(n)},
    )


def _lessons(found: "xr.Dataset") -> dict[str, object]:
    noisy = found.test_error.isel(noise=slice(1, None))
    best, last, fit = noisy.min("t"), noisy.isel(t=-1), found.fit.isel(t=-1)
    is_inside = (best < last).all() and (best < noisy.isel(t=0)).all()
    return {
        "Train for longer, and the training error never rises.": (
            found.training_error.diff("t") <= 1e-12
        ).all(),
        "With noise, the test error is least before the end.": is_inside,
        "In the end the fit joins the points by nearly straight lines.": (
            abs(fit - found.straight).max("grid") < 0.02 * (fit.max("grid") - fit.min("grid"))
        ).all(),
        "More points lower the least test error.": _task.falls(found.test_error.min("t"), "n"),
        "At every n here, the last test error stays above σ²/2.": (last > last.noise**2 / 2).all(),
    }


def early_stopping(
    kernel: kernels.Kernel = _NTK, target: _task.Target = _task.sine, *, caption: str | None = None
) -> View:
    """Slide the time of training, the number of points and the noise.

    Args:
        kernel: Any kernel on the line. By default it is that of a very wide ReLU network.
        target: The truth, as a function of an array of points in [0, 1].
        caption: Your own words above the view. By default it names the kernel, and says what holds
            for it at every position of the sliders.

    Returns:
        The view.

    Example:
        >>> from repro.explore import early_stopping
        >>> errors = early_stopping().dataset.test_error.sel(n=65, noise=0.5)
        >>> bool(errors.min() < errors.isel(t=-1) / 4)
        True
    """
    import xarray as xr

    truth = _task.values(target, _GRID)
    found = xr.concat([_at_size(kernel, truth, n) for n in _SIZES], "n", join="outer")
    found = found.assign(truth=("grid", truth))
    found = found.assign_coords(t=_TIMES, n=list(_SIZES), noise=list(_NOISES), grid=_GRID)
    found = found.isel(grid=slice(None, None, 2))  # enough for a picture
    over_time = found[list(ERRORS)].rename(t="time")
    found = found.assign(training_curve=over_time.training_error, test_curve=over_time.test_error)
    model = "A very wide ReLU network" if kernel is _NTK else f"The kernel {kernel}"
    setting = (
        f"{model} is trained on n points. You see one draw of their noise, and the errors are "
        "means over all draws."
    )
    return View(
        found,
        Layout(
            "Early stopping",
            captioned(caption, setting, _lessons(found)),
            {"t": ("time t", 9), "n": ("points n", 2), "noise": ("noise σ", 2)},
            [
                Panel(
                    "The fit",
                    "x",
                    "y",
                    _task.span(truth, 1.7),
                    [TRUTH, Mark("grid", "fit", "the fit", "blue"), DATA],
                ),
                Panel(
                    "The mean errors over time",
                    "time of training t",
                    "error",
                    (FLOOR, 2),
                    [
                        Mark("time", "training_curve", "training error", "sky", "dashed"),
                        Mark("time", "test_curve", "test error", "blue"),
                        Mark("t", "test_error", "now", "red", "ring"),
                    ],
                    log_x=True,
                    log_y=True,
                ),
            ],
            ERRORS,
        ),
    )
