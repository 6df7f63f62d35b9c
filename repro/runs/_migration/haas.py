"""The figures of Haas et al., from formats 1 and 2."""

from itertools import product
from typing import Any

import numpy as np

from repro.runs._axes import dataset_of, with_sections
from repro.runs._migration._shapes import Arrays, Settings, coordinates, named
from repro.runs._stacking import stacked

_KINDS, _NETWORKS = ("ntk", "nngp"), ("relu", "spiky")
_MEASURES = "risk", "train_error", "norm", "variance"
_ESTIMATORS = (
    "Laplace",
    "Matérn 3/2",
    "NTK",
    "NTK, depth 3",
    "NNGP",
    "NNGP, depth 3",
    "Laplace ridge, below the noise",
    "NTK flow, below the noise",
    "spiky-smooth, ρ falling",
    "spiky-smooth, ρ growing",
)


def _models(arrays: Arrays, models: tuple[str, ...], draw: str, more: dict[str, Arrays]) -> Any:  # noqa: ANN401
    cells = {}
    for model in models:
        risk = {"risk": (draw, arrays[key])} if (key := f"{model}_risk") in arrays else {}
        cells[(model,)] = dataset_of(
            {"fit": (f"{draw} angle", arrays[model])} | risk | more.get(model, {})
        )
    error, risk = np.moveaxis(np.array([arrays[f"{model}_errors"] for model in _NETWORKS]), -2, 0)
    training = {"error": (f"model {draw} epoch", error), "risk": (f"model {draw} epoch", risk)}
    return with_sections(
        stacked(cells, {"model": models}).assign(angle=arrays["angles"]),
        training=training | coordinates(model=_NETWORKS, epoch=arrays["epochs"]),
    )


def fig1(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    split = {
        model: {part: ("angle", arrays[prefix + part]) for part in ("signal", "spikes")}
        for model, prefix in {"spiky_kernel": "kernel_", "spiky": ""}.items()
    }
    return _models(arrays, ("laplace", "spiky_kernel", "limit", *_NETWORKS), "", split).assign(
        x=(("point", "coordinate"), arrays["x"]),
        y=("point", arrays["y"]),
        part=["whole"],
        neurons=(("part", "neuron", "angle"), arrays["neurons"][None]),
    )


decomposition = neurons = fig1


def fig1_seeds(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    draws = np.arange(config.draws)
    return _models(arrays, ("laplace", "spiky_kernel", *_NETWORKS), "draw", {}).assign(
        draw=draws, training_draw=draws
    )


def fig2(config: Settings, arrays: Arrays) -> Arrays:
    own = named(arrays, {"smooth spiky": "offset", "distance_to_ridge": "gamma"})
    return own | coordinates(offset=arrays["offsets"], gamma=[0.1, 0.01, 0.003, 0.001])


def fig3(config: Settings, arrays: Arrays) -> Arrays:
    return {
        "activation": ("signs gamma x", [arrays["alternating"], arrays["random"]]),
        "squared_norm": ("gamma", arrays["squared_norms"]),
        "kernel_error": ("gamma", arrays["kernel_errors"]),
        "coefficients": ("bandwidth degree", arrays["coefficients"]),
    } | coordinates(
        x=arrays["x"],
        gamma=config.gammas,
        signs=["++--", "random"],
        bandwidth=config.coefficient_gammas,
        degree=np.arange(arrays["coefficients"].shape[1]),
    )


fig3_nngp = fig3


def activations(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    families, cells = ("spiky_smooth", "spike"), {}
    signs = ["+", "++--", *(f"random {draw + 1}" for draw in range(config.random_draws))]
    errors = arrays["kernel_errors"].reshape(-1, len(signs))
    for kind, family in product(_KINDS, families):
        gammas = getattr(config, f"{family}_gammas")
        own, errors = np.split(errors, [len(gammas)])
        cells[kind, family] = dataset_of(
            {
                "activation": ("gamma signs x", arrays[f"{kind}_{family}"]),
                "kernel_error": ("gamma signs", own),
            }
            | coordinates(x=arrays["x"], gamma=gammas, signs=signs)
        ).drop_duplicates("gamma")
    return stacked(cells, {"kind": _KINDS, "family": families})


def sine_fit(config: Settings, arrays: Arrays) -> Arrays:
    return {
        name: ("kind gamma x", [arrays[f"{kind}_{name}"] for kind in _KINDS])
        for name in ("spike", "sine", "difference")
    } | coordinates(kind=_KINDS, gamma=config.gammas, x=arrays["x"])


def bandwidths(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    example = named(arrays, {"x y": "point", "grid": "grid"}) | {
        "fit": ("bandwidth grid", arrays["fits"])
    }
    return with_sections(
        {"risk": ("draw n gamma", arrays["risks"])}
        | coordinates(draw=range(config.draws), n=config.sizes, gamma=arrays["bandwidths"]),
        example=example | coordinates(bandwidth=["large", "small"]),
    )


def double_descent(config: Settings, arrays: Arrays) -> Arrays:
    own = named(arrays, {"features": "features", "train test": "draw features"})
    return own | coordinates(draw=range(config.draws))


def heatmaps(config: Settings, arrays: Arrays) -> Arrays:
    families = "Laplace", "Gaussian"
    return {
        "ridge": ("draw family rho", [[arrays[f"{family}_ridge"] for family in families]]),
        "risk": ("draw family rho gamma", [[arrays[family] for family in families]]),
    } | coordinates(draw=[0], family=families, rho=config.rhos, gamma=config.gammas)


def consistency_part(config: Settings, arrays: Arrays, draw: int, n: int) -> Arrays:
    columns = zip(_MEASURES, np.transpose(list(arrays.values())), strict=True)
    names = [_ESTIMATORS[int(key.partition("_")[2])] for key in arrays]
    return {name: ("estimator", values) for name, values in columns} | coordinates(estimator=names)


def consistency(config: Settings, arrays: Arrays) -> Any:  # noqa: ANN401
    cells = {}
    for d, (index, name) in product(config.dimensions, enumerate(_ESTIMATORS)):
        measures, sizes = arrays[f"d{d}_{index}"], sorted(set(config.sizes))
        if measures.shape[-1] > len(sizes):
            sizes = sorted({*sizes, *(config.line_sizes if d == 1 else config.large_sizes)})
        own = {key: ("draw n", values) for key, values in zip(_MEASURES, measures, strict=True)}
        cells[d, name] = dataset_of(own | coordinates(draw=range(config.draws), n=sizes))
    return stacked(cells, {"d": config.dimensions, "estimator": _ESTIMATORS})
