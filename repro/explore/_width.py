"""Width: real networks beside the kernel that they tend to."""

from collections.abc import Callable, Sequence

import jax
import numpy as np

from repro import networks, regression
from repro._core import checks, progress
from repro.explore import _task
from repro.explore._layout import DATA, ERRORS, TRUTH, Layout, Mark, Panel
from repro.explore._view import View

_TIMES = 1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1_000.0, 3_000.0
_POINTS, _NOISE = 9, 0.5


def width(
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu,
    target: _task.Target = _task.sine,
    widths: Sequence[int] = (8, 64, 512, 4_096, 32_768),
) -> View:
    """Slide the width of a trained network, and the time, beside the network's own NTK.

    Args:
        activation: Any JAX function. It decides the kernel too.
        target: The truth, as a function of an array of points in [0, 1].
        widths: The even numbers of neurons. One network is trained for each.

    Returns:
        The view.

    Example:
        >>> width(widths=[64]).dataset.distance.dims
        ('m', 't')
    """
    import xarray as xr

    checks.count("The number of widths", len(widths))
    each = [networks.MirroredNetwork(m, activation=activation) for m in sorted(set(widths))]
    grid, rows = np.linspace(0, 1, 257), np.arange(0, 257, 256 // (_POINTS - 1))
    truth = _task.values(target, grid)
    x, y = grid[rows], truth[rows] + _NOISE * np.random.default_rng(0).standard_normal(_POINTS)
    limit = regression.gradient_flow(each[0].limit_ntk(), x, y, _TIMES)(grid)
    fits = np.array(
        [
            networks.train_flow(network, x, y, _TIMES, probe=grid, records_per_decade=10).probe[
                ..., 0
            ]
            for network in progress.track(each, "networks")
        ],
        float,
    )
    found = xr.Dataset(
        {
            "fit": (("m", "t", "grid"), fits),
            "limit": (("t", "grid"), limit),
            "training_error": (("m", "t"), _task.mean_square(fits[..., rows] - y)),
            "test_error": (("m", "t"), _task.mean_square(fits - truth)),
            "distance": (("m", "t"), _task.mean_square(fits - limit) ** 0.5),
            "truth": ("grid", truth),
            "x": ("point", x),
            "y": ("point", y),
        },
        {"m": [network.width for network in each], "t": list(_TIMES), "grid": grid},
    )
    found["distances"] = found.distance.rename(m="width")
    ends = float(found.distance.min()) / 2, 2 * float(found.distance.max())
    return View(
        found,
        Layout(
            "Width",
            "An infinitely wide network trains by a simple formula, that of its <i>neural tangent "
            "kernel</i> (NTK). Widen this real network, and watch it close in on that limit. Then "
            "train for longer, and see how much more width it takes.",
            {"m": ("neurons m", min(1, len(each) - 1)), "t": ("time of training t", 5)},
            [
                Panel(
                    "A network and its limit",
                    "x",
                    "y",
                    _task.span(truth, 1.2),
                    [
                        TRUTH,
                        Mark("grid", "limit", "the NTK", "orange"),
                        Mark("grid", "fit", "the network", "blue"),
                        DATA,
                    ],
                ),
                Panel(
                    "How far apart they are",
                    "neurons m",
                    "distance",
                    ends,
                    [
                        Mark("width", "distances", "at this time", "blue"),
                        Mark("m", "distance", "this network", "red", "ring"),
                    ],
                    log_x=True,
                    log_y=True,
                ),
            ],
            ERRORS | {"distance": "distance from the NTK"},
        ),
    )
