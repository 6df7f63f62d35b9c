"""The figures beyond the papers, from formats 1 and 2."""

from itertools import product
from typing import Any

import numpy as np

from repro.runs._axes import dataset_of, with_sections
from repro.runs._migration._shapes import Arrays, Settings, coordinates, named
from repro.runs._stacking import stacked

_REGIMES = "stopped", "interpolated"


def _under(arrays: Arrays, prefix: str) -> Arrays:
    return {
        key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)
    }


def deep_part(config: Settings, arrays: Arrays, network: str, d: int) -> Any:  # noqa: ANN401
    """The networks' risks, which took nearly all the time."""
    risks = {"risk": arrays["network_risk"], "kernel_risk": arrays["paired_risk"]}
    own = {name: ("n draw regime", np.moveaxis(values, -1, 0)) for name, values in risks.items()}
    return dataset_of(own | coordinates(regime=_REGIMES, n=config.network_sizes))


def deep(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    axes, kernels, widening, finite = {"network": config.networks, "d": (1, 2)}, {}, {}, {}
    for case in product(*axes.values()):
        own = _under(arrays, "{}_d{}_".format(*case))
        degrees = np.arange(len(own["eigenvalues"]))
        own["rank"] = (
            np.maximum(2 * degrees + 0.5, 1) if case[1] == 1 else degrees**2 + degrees + 1.0
        )
        kernels[case] = dataset_of(
            named(
                own, {"risk": "draw regime n", "variance": "draw n", "eigenvalues rank": "degree"}
            )
            | coordinates(
                regime=_REGIMES,
                n=np.unique(config.sizes),
                degree=degrees,
            )
        )
        widening[case] = dataset_of(
            {"distance": ("m draw", own["distance"].T)} | coordinates(m=sorted(config.widths))
        )
        finite[case] = deep_part(config, own, *case)
    return with_sections(
        stacked(kernels, axes), widening=stacked(widening, axes), finite=stacked(finite, axes)
    )


def spike_head_part(config: Settings, arrays: Arrays, draw: int) -> Any:  # noqa: ANN401
    return dataset_of(
        {
            "split": ("split", ["training", "held out", "test"]),
            "epoch": ("record", arrays["epochs"].astype(float)),
            "score": ("split record", arrays["curves"]),
            "moved": float(arrays["moved"]),
        }
    )


def spike_head(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    cases = [key.removesuffix("_rho") for key in arrays if key.endswith("_rho")]
    axes: dict[str, Any] = {"model": ("plain", "head"), "draw": range(config.draws)}
    shares, cells = {f"{p:g}": p for p in (0.0, *config.corruptions)}, {}
    for case in cases:
        runs = {
            (model, draw): spike_head_part(
                config, {k: v[draw] for k, v in _under(arrays, f"{case}_{model}_").items()}, draw
            )
            for model, draw in product(*axes.values())
        }
        recipe, _, p = case.rpartition("_")
        cells[recipe, shares[p]] = stacked(runs, axes).assign(rho=float(arrays[f"{case}_rho"]))
    return stacked(cells, {"recipe": config.recipes, "p": sorted({p for _, p in cells})})


def taxonomy_part(config: Settings, arrays: Arrays, data_set: str, fit: str) -> Any:  # noqa: ANN401
    return dataset_of(
        {
            "n": ("n", np.unique(config.sizes)),
            "amplification": ("draw n", arrays[f"{data_set}_{fit}"]),
            "unfitted": ("n", arrays[f"{data_set}_{fit}_unfitted"]),
        }
    )


def taxonomy(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    axes = {"data_set": config.data_sets, "fit": ("spiky", "laplace", "neighbour", "gaussian")}
    return stacked(
        {case: taxonomy_part(config, arrays, *case) for case in product(*axes.values())}, axes
    )
