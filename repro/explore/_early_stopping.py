"""Early stopping: a kernel's fit over the time of training."""

import numpy as np

from repro import kernels, regression
from repro.explore import _task
from repro.explore._layout import DATA, ERRORS, TRUTH, Layout, Mark, Panel
from repro.explore._view import View

_TIMES = np.outer(10.0 ** np.arange(-2, 6), [1, 2, 5]).ravel()
_SIZES, _NOISES = (5, 9, 17, 33, 65), (0.0, 0.25, 0.5, 1.0)  # each point lies on the grid
_NTK = kernels.ReluNTK()


def early_stopping(kernel: kernels.Kernel = _NTK, target: _task.Target = _task.sine) -> View:
    """Slide the time of training, the number of points and the noise.

    Args:
        kernel: Any kernel on the line. By default it is that of a very wide ReLU network.
        target: The truth, as a function of an array of points in [0, 1].

    Returns:
        The view.

    Example:
        >>> errors = early_stopping().dataset.test_error.sel(n=65, noise=0.5)
        >>> bool(errors.min() < errors.isel(t=-1) / 4)
        True
    """
    import xarray as xr

    grid = np.linspace(0, 1, 257)
    truth, cells = _task.values(target, grid), []
    for n in _SIZES:
        rows = np.arange(0, len(grid), (len(grid) - 1) // (n - 1))
        y = truth[rows] + np.outer(_NOISES, np.random.default_rng(n).standard_normal(n))
        fits = regression.gradient_flow(kernel, grid[rows], y.T, _TIMES)(grid).swapaxes(1, 2)
        cells.append(
            xr.Dataset(
                {
                    "fit": (("t", "noise", "grid"), fits),
                    "training_error": (("t", "noise"), _task.mean_square(fits[..., rows] - y)),
                    "test_error": (("t", "noise"), _task.mean_square(fits - truth)),
                    "x": ("point", grid[rows]),
                    "y": (("noise", "point"), y),
                },
                {"point": np.arange(n)},
            )
        )
    found = xr.concat(cells, "n", join="outer").assign(truth=("grid", truth))
    found = found.assign_coords(t=_TIMES, n=list(_SIZES), noise=list(_NOISES), grid=grid)
    over_time = found[list(ERRORS)].clip(1e-12).rename(t="time")
    found = found.assign(training_curve=over_time.training_error, test_curve=over_time.test_error)
    top = 3 * max(1, float(found.test_error.max()))
    return View(
        found,
        Layout(
            "Early stopping",
            "Slide the time up, and watch the fit go from flat to good to straight lines between "
            "the points. Then add points: that helps the best fit, and hardly the last one.",
            {"t": ("time of training t", 12), "n": ("points n", 3), "noise": ("noise σ", 2)},
            [
                Panel(
                    "The fit",
                    "x",
                    "y",
                    _task.span(truth, 1.7),
                    [TRUTH, Mark("grid", "fit", "the fit", "blue"), DATA],
                ),
                Panel(
                    "The errors over time",
                    "time of training t",
                    "error",
                    (1e-3, top),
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
