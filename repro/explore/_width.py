"""Width: real networks beside the kernel that they tend to."""

from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np

from repro import networks, regression
from repro._core import checks, progress
from repro.explore import _task
from repro.explore._layout import DATA, ERRORS, TRUTH, Layout, Mark, Panel, captioned
from repro.explore._view import View

# Later all fits near the same points, and their distance no longer measures the width.
_TIMES = 1.0, 3.0, 10.0, 30.0, 100.0, 300.0
_POINTS, _NOISE, _DRAWS = 9, 0.5, 16


def width(
    activation: Callable[[jax.Array], jax.Array] = jax.nn.relu,
    target: _task.Target = _task.sine,
    widths: Sequence[int] = (64, 512, 4_096, 32_768),
    *,
    caption: str | None = None,
) -> View:
    """Slide the width of trained networks, and the time, beside the networks' own NTK.

    Args:
        activation: Any JAX function. It decides the kernel too.
        target: The truth, as a function of an array of points in [0, 1].
        widths: The even numbers of neurons. Sixteen networks are trained for each.
        caption: Your own words above the view. By default it names the activation, and says what
            holds for it at every position of the sliders.

    Returns:
        The view.

    Example:
        >>> from repro.explore import width
        >>> width(widths=[64]).dataset.distance.dims
        ('m', 't')
    """
    import xarray as xr

    checks.count("The number of widths", len(widths))
    each = [networks.MirroredNetwork(m, activation=activation) for m in sorted(set(widths))]
    grid, rows = np.linspace(0, 1, 129), np.arange(0, 129, 128 // (_POINTS - 1))
    truth = _task.values(target, grid)
    x, y = grid[rows], truth[rows] + _NOISE * np.random.default_rng(0).standard_normal(_POINTS)
    limit = regression.gradient_flow(each[0].limit_ntk(), x, y, _TIMES)(grid)
    train = partial(networks.train_flow, seed=range(_DRAWS), probe=grid, records_per_decade=10)
    fits = np.array(
        [
            [run.probe[..., 0] for run in train(network, x, y, _TIMES)]
            for network in progress.track(each, "widths")
        ],
        float,
    )
    found = xr.Dataset(
        {
            "fit": (("m", "draw", "t", "grid"), fits),
            "limit": (("t", "grid"), limit),
            "training_error": (("m", "t"), _task.mean_square(fits[..., rows] - y).mean(1)),
            "test_error": (("m", "t"), _task.mean_square(fits - truth).mean(1)),
            "distance": (("m", "t"), np.sqrt(_task.mean_square(fits - limit)).mean(1)),
            "truth": ("grid", truth),
            "x": ("point", x),
            "y": ("point", y),
        },
        {"m": [network.width for network in each], "t": list(_TIMES), "grid": grid},
    )
    found["distances"] = found.distance.rename(m="width")
    ends = float(found.distance.min()) / 2, 2 * float(found.distance.max())
    name = "ReLU" if activation is jax.nn.relu else getattr(activation, "__name__", activation)
    setting = (
        f"The same points are learnt from {_DRAWS} starts by networks with the activation "
        f"{name}. At infinite width they would all follow one formula, that of their neural "
        "tangent kernel (NTK)."
    )
    lessons: dict[str, object] = {
        "Widen them, and at every time they close in on it.": len(each) > 1
        and _task.falls(found.distance, "m"),
        "Train for longer, and at every width they move away from it.": _task.falls(
            -found.distance, "t"
        ),
    }
    return View(
        found,
        Layout(
            "Width",
            captioned(caption, setting, lessons),
            {"m": ("neurons m", 0), "t": ("time t", 4)},
            [
                Panel(
                    "The networks and their limit",
                    "x",
                    "y",
                    _task.span(truth, 1.2),
                    [
                        TRUTH,
                        Mark("grid", "fit", "the networks", "blue", "faint"),
                        Mark("grid", "limit", "the NTK", "orange"),
                        DATA,
                    ],
                ),
                Panel(
                    "Their mean distance from it",
                    "neurons m",
                    "distance",
                    ends,
                    [
                        Mark("width", "distances", "at this time", "blue"),
                        Mark("m", "distance", "at this width", "red", "ring"),
                    ],
                    log_x=True,
                    log_y=True,
                ),
            ],
            ERRORS | {"distance": "mean distance"},
        ),
    )
