"""Spikes: the kernel, the activation and the interpolant, for each height and width."""

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from repro import activations, kernels, regression
from repro._core.circle import on_circle
from repro.explore import _task
from repro.explore._layout import DATA, ERRORS, TRUTH, Layout, Mark, Panel, captioned
from repro.explore._view import View

if TYPE_CHECKING:
    import xarray as xr

_RHOS, _GAMMAS = (0.0, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0), (0.0001, 0.0003, 0.001, 0.003, 0.01, 0.1)
_POINTS, _NOISE = 45, 0.5


def _lessons(found: "xr.Dataset") -> dict[str, object]:
    errors = found.test_error.isel(rho=slice(1, None))
    narrow, plain = errors.isel(gamma=0), found.test_error.isel(rho=0, gamma=0)
    return {
        "The fit always meets every point.": (found.training_error < 1e-9).all(),
        "Raise the narrowest spike from 0: it takes up noise, and at every height the test error "
        "is below that without it.": (narrow < plain).all(),
        "Too high a spike takes up the signal too, so the best height is not the largest.": (
            narrow[-1] > narrow.min() < plain
        ),
        "The widest spike always does worse than the narrowest.": (
            errors.isel(gamma=-1) > narrow
        ).all(),
    }


def spikes(
    kernel: kernels.Kernel | None = None,
    target: _task.Target = np.cos,
    *,
    caption: str | None = None,
) -> View:
    """Slide the height ρ and the width γ of a spike that is added to a kernel on the circle.

    Args:
        kernel: The smooth kernel, of points in the plane. By default it is ReLU's NTK, and the
            activation is ReLU plus the spike's sine. With your own, that sine is shown alone.
        target: The truth, as a function of an array of angles in [−π, π].
        caption: Your own words above the view. By default it names the kernel, and says what holds
            for it at every position of the sliders.

    Returns:
        The view.

    Example:
        >>> from repro.explore import spikes
        >>> errors = spikes().dataset.test_error.isel(gamma=0)
        >>> bool(errors.sel(rho=1) < errors.sel(rho=0) / 2)
        True
    """
    import xarray as xr

    smooth = 0.5 * kernels.ReluNTK(bias=0.0) if kernel is None else kernel
    grid, z = np.linspace(-np.pi, np.pi, 32 * _POINTS + 1), np.linspace(-1, 1, 401)
    rows, offsets = np.arange(16, len(grid), 32), np.sinh(np.linspace(-5, 5, 121)) / 50
    truth = _task.values(target, grid)
    columns, wanted = (
        _task.with_unit_noises(truth[rows]),
        np.pad(truth[:, None], ((0, 0), (0, _POINTS))),
    )
    drawn = np.r_[1, _NOISE * np.random.default_rng(0).standard_normal(_POINTS)]
    points, found = on_circle(grid), []
    for rho, gamma in product(_RHOS, _GAMMAS):
        spiky = kernels.SpikySmooth(smooth, kernels.Gaussian(gamma), rho)
        fit, ripple = (
            regression.interpolate(spiky, points[rows], columns),
            activations.spiky_relu(gamma, rho),
        )
        found.append(
            [
                fit.signal(points),
                fit.spikes(points),
                spiky(on_circle(offsets), np.eye(1, 2))[:, 0],
                (ripple if kernel is None else ripple.spike)(z),
            ]
        )
    signal, own, similarity, activation = (
        np.reshape(each, (len(_RHOS), len(_GAMMAS), *each[0].shape))
        for each in zip(*found, strict=True)
    )
    both, fits = ("rho", "gamma"), signal + own
    dataset = xr.Dataset(
        {
            "fit": ((*both, "grid"), fits @ drawn),
            "signal": ((*both, "grid"), signal @ drawn),
            "spikes": ((*both, "grid"), own @ drawn),
            "kernel": ((*both, "offset"), similarity),
            "activation": ((*both, "z"), activation),
            "training_error": (both, _task.over_noise(fits[:, :, rows] - columns, _NOISE)),
            "test_error": (both, _task.over_noise(fits - wanted, _NOISE)),
            "truth": ("grid", truth),
            "x": ("point", grid[rows]),
            "y": ("point", columns @ drawn),
        },
        {"rho": list(_RHOS), "gamma": list(_GAMMAS), "grid": grid, "offset": offsets, "z": z},
    )
    span, peak = _task.span(truth, 1.3), float(similarity[0, 0].max())
    setting = (
        "A kernel says how much one point influences another, and a ripple on a network's "
        "activation puts a spike on its kernel. The smooth kernel is "
        f"{'that of a ReLU network' if kernel is None else kernel}. You see one draw of the "
        "noise, and the errors are means over all draws."
    )
    return View(
        dataset,
        Layout(
            "Spikes",
            captioned(caption, setting, _lessons(dataset)),
            {"rho": ("height ρ", 4), "gamma": ("width γ", 1)},
            [
                Panel(
                    "The kernel",
                    "angle between two points",
                    "influence",
                    (0, peak + 1.2),
                    [Mark("offset", "kernel", "", "red")],
                ),
                Panel(
                    "The activation" if kernel is None else "The spike's activation",
                    "input of a neuron",
                    "output",
                    (-0.6, 1.4),
                    [Mark("z", "activation", "", "red")],
                ),
                Panel(
                    "The fit",
                    "angle",
                    "y",
                    span,
                    [TRUTH, Mark("grid", "fit", "the fit", "blue"), DATA],
                ),
                Panel(
                    "Its two parts",
                    "angle",
                    "y",
                    span,
                    [
                        Mark("grid", "spikes", "spikes", "purple"),
                        Mark("grid", "signal", "signal", "green"),
                    ],
                ),
            ],
            ERRORS,
        ),
    )
