"""Activations whose NTK is a Gaussian spike are small, fast oscillations."""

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
    return runs.Result(config, _spikes.arrays(config, "ntk"))


@runs.styled
def plot(result: runs.Result[Config]) -> "Figure":
    return _spikes.draw(result, "ntk")


def claims(result: runs.Result[Config]) -> list[runs.Claim]:
    gammas = np.array(result.config.gammas)
    return [
        _spikes.kernel_claim(result, "ntk"),
        # Exactly, it is (1 − e^{−2/γ})·γ/2.
        runs.claim(
            "Erratum: it is the squared norm of ω_NTK, not the norm, that is about γ/2",
            "the talk",
            "‖ω‖² over γ/2",
            result["squared_norm"] / (gammas / 2),
            expect.near(1, 1e-3),
            covers=_spikes.covering(result),
            enough=gammas.max() <= 0.25,
        ),
    ]


if __name__ == "__main__":
    runs.main("haas.fig3")
