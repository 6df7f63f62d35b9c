"""Activations whose NNGP kernel is a Gaussian spike oscillate fast, at a fixed amplitude."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from repro import runs
from repro.haas import _spikes
from repro.runs import expect

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class Config(_spikes.Config):
    pass


PRESETS = {"paper": Config(), "laptop": Config(), "smoke": Config(gammas=(0.2,))}


def compute(config: Config) -> runs.Result[Config]:
    return runs.Result(config, _spikes.arrays(config, "nngp"))


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    return _spikes.draw(result, "nngp")


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    frequencies = np.sqrt(2 / np.array(result.config.gammas))[:, None]
    sines = np.sqrt(2) * np.sin(frequencies * result["x"] + np.pi / 4)
    return [
        _spikes.kernel_claim(result, "nngp"),
        runs.claim(
            "ω_NNGP has norm 1 whatever γ",
            "the talk",
            "‖ω‖²",
            result["squared_norm"],
            expect.near(1, 1e-6),
            covers=_spikes.covering(result),
        ),
        runs.claim(
            "With signs ++−−, ω_NNGP is √2·sin(√(2/γ)·x + π/4)",
            "the talk",
            "largest difference",
            abs(result.dataset.activation.sel(signs="++--") - sines).max(),
            expect.below(1e-10),
            covers=_spikes.covering(result),
        ),
    ]


if __name__ == "__main__":
    runs.main("haas.fig3_nngp")
