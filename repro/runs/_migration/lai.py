"""The figures of Lai et al., from formats 1 and 2."""

from itertools import product
from typing import Any

import numpy as np

from repro.runs._axes import dataset_of, with_sections
from repro.runs._migration._shapes import Arrays, Settings, coordinates, named
from repro.runs._stacking import stacked

_LOSSES = "squared", "cross_entropy"


def fig1(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    fits = named(
        arrays, {"x": "x", "grid ntk gaussian": "grid", "y": "draw x", "networks": "m draw grid"}
    )
    gaps = {
        (kernel,): dataset_of(
            {"n": ("n", sizes), "distance": ("n draw", arrays[key].T)}
        ).drop_duplicates("n")
        for kernel, key, sizes in [
            ("NTK", "ntk_gaps", config.sizes),
            ("Gaussian", "gaussian_gaps", (4, 5, 6, 7)),
        ]
    }
    cases = {"widest": "widest", "crowded": "undialled", "lazy": "dialled"}
    long = {
        (case,): dataset_of(
            {
                "x": ("x", np.linspace(0, 1, arrays[key].shape[1])),
                "network": ("x", arrays[key][0]),
                "linear": ("x", arrays[key][1]),
            }
        )
        for case, key in cases.items()
        if key in arrays
    }
    return with_sections(
        fits | coordinates(m=config.widths),
        gap=stacked(gaps, {"kernel": ["NTK", "Gaussian"]}),
        long=stacked(long, {"case": list(cases)}) if long else None,
    )


def fig2(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    keys = {"time": "times", "train_loss": "loss", "label_error": "label_error"}
    cells = {
        (0, loss): dataset_of(
            {name: ("time", arrays[f"{loss}_{key}"]) for name, key in keys.items()}
            | {"x": ("x", arrays["grid"]), "function": ("time x", arrays[f"{loss}_function"])}
        )
        for loss in _LOSSES
    }
    curves = stacked(cells, {"draw": [0], "loss": _LOSSES})
    return curves.assign(function=curves.function.isel(draw=0, drop=True))


def fig3_part(config: Settings, arrays: Arrays, draw: int) -> Any:  # noqa: ANN401
    names, cells = ("time", "train_loss", "label_error", "test_error"), {}
    for loss, (index, p) in product(_LOSSES, enumerate(config.corruptions)):
        rows = zip(names, arrays[f"{loss}_{index}_{draw}"], strict=True)
        cells[loss, p] = dataset_of({name: ("time", row) for name, row in rows})
    return stacked(cells, {"loss": _LOSSES, "p": config.corruptions})


def fig3(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    draws = range(config.draws)
    return stacked({(draw,): fig3_part(config, arrays, draw) for draw in draws}, {"draw": draws})


def fig4_part(config: Settings, arrays: Arrays, p: float, ending: str = "") -> Any:  # noqa: ANN401
    keys = {"train_loss": "loss", "label_error": "label_error", "test_error": "test_error"}
    curves = {name: ("time", arrays[key + ending].astype(float)) for name, key in keys.items()}
    return dataset_of(curves | coordinates(time=np.arange(len(arrays["loss" + ending]))))


def fig4(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    each = enumerate(config.corruptions)
    cells = {(0, p): fig4_part(config, arrays, p, f"_{index}") for index, p in each}
    return stacked(cells, {"draw": [0], "p": config.corruptions})


def convergence_part(config: Settings, arrays: Arrays, n: int, m: int) -> Any:  # noqa: ANN401
    # A whole result stores them, and another processor would round their last digits differently.
    times = arrays.get("times", np.r_[0, np.geomspace(config.max_time / 1e6, config.max_time, 49)])
    own = named(arrays, {"kernel function risk": "draw time", "ntk_bend": "x"}) | coordinates(
        time=times
    )
    if "bends" in arrays:
        own |= {
            "bend": ("draw x", arrays["bends"]),
            "x": ("x", np.linspace(0, 1, 30 * (n - 1) + 1)),
        }
    return dataset_of(own)


def convergence(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    endings, cells = {n: f"_{n}" for n in config.more_points or ()} | {config.points: ""}, {}
    for (n, ending), (index, m) in product(endings.items(), enumerate(config.widths)):
        keys = [key for key in ("kernel", "function", "risk", "bends") if key + ending in arrays]
        own = {key: arrays[key + ending][:, index] for key in keys} | {"times": arrays["times"]}
        if not ending and "ntk_bend" in arrays:
            own["ntk_bend"] = arrays["ntk_bend"]
        cells[n, m] = convergence_part(config, own, n, m)
    return stacked(cells, {"n": sorted(endings), "m": config.widths})


def width_part(config: Settings, arrays: Arrays, n: int, m: int) -> Arrays:
    return named(arrays, {"sampling drift total": "draw"})


def width(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    regimes, names = ("stopped", "interpolated"), ("sampling", "drift", "total")
    cells = {
        (regime,): dataset_of(
            {name: ("n m draw", np.moveaxis(arrays[f"{regime}_{name}"], 0, -1)) for name in names}
            | coordinates(n=sorted(getattr(config, f"{regime}_sizes")), m=sorted(config.widths))
        ).drop_duplicates(["n", "m"])
        for regime in regimes
    }
    return stacked(cells, {"regime": regimes})


def rates_part(config: Settings, arrays: Arrays, n: int) -> Any:  # noqa: ANN401
    regimes, models = ("stopped", "overfitted"), {"NTK": "", "network": "_network", "lazy": "_dial"}
    risks = np.full((2, 3, config.draws), np.nan)
    for row, (regime, ending) in zip(
        risks.reshape(6, -1), product(regimes, models.values()), strict=True
    ):
        own = arrays.get(regime + ending, [])
        row[: len(own)] = own
    return dataset_of(
        {"risk": ("regime model draw", risks)} | coordinates(regime=regimes, model=list(models))
    )


def rates(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    risks = {
        k: v for k, v in arrays.items() if k.startswith(("stopped", "overfitted")) and v.ndim == 2
    }
    cells = {
        (n,): rates_part(
            config, {k: v[:, index] for k, v in risks.items() if index < v.shape[1]}, n
        )
        for index, n in enumerate(sorted(config.sizes))
    }
    times, network = arrays["times"], arrays["network_path"].astype(float)
    network = np.pad(network, (0, len(times) - len(network)), constant_values=np.nan)
    path = {"network": ("time", network), "risk": ("n time", arrays["paths"])}
    return with_sections(
        stacked(cells, {"n": sorted(config.sizes)}),
        path=path | coordinates(time=times, n=config.path_sizes),
        settling={"time": ("n", arrays["settling_times"])} | coordinates(n=config.settling_sizes),
    )


def spectrum(config: Settings, arrays: Arrays) -> Arrays:
    axes = {
        "d_min least_ntk": "design",
        "least_g": "alpha design",
        "roots": "alpha j",
        "inverse_error": "alpha",
        "lower_margin upper_margin": "length",
    }
    spectra, (least, greatest) = arrays["spectra"], arrays["cloud_extremes"].T
    return (
        named(arrays, axes)
        | {
            "ntk_spectrum": ("j", spectra[0]),
            "g_spectrum": ("alpha j", spectra[1:]),
            "cloud_least": ("d", least),
            "cloud_greatest": ("d", greatest),
        }
        | coordinates(
            alpha=[1.0, 9 / 7],
            j=1 + np.arange(config.eigenvalues),
            length=arrays["lengths"],
            d=[1, 2, 3, 10, 100],
        )
    )
