"""No claim holds whatever the arrays say: each has a wrong result here that makes it fail."""

from pathlib import Path

import numpy as np
import pytest

from repro import runs
from repro.lai import fig3

COMMITTED = Path(__file__).parents[1] / "figures"
ALL = np.s_[...]


def changed(key, change, where=ALL):
    def spoil(arrays):
        arrays[key][where] = change(arrays[key][where].copy())

    return spoil


def times(key, factor, where=ALL):
    return changed(key, lambda a: a * factor, where)


def plus(key, amount, where=ALL):
    return changed(key, lambda a: a + amount, where)


def reversed_(key, axis=0, where=ALL):
    return changed(key, lambda a: np.flip(a, axis), where)


def tilted(key, rate, where=ALL):
    """Multiplied by 1, rate, rate², … along the last axis, which changes a log-log slope."""
    return changed(key, lambda a: a * rate ** np.arange(a.shape[-1]), where)


def levelled(key, axis, where=ALL):
    return changed(key, lambda a: a.mean(axis, keepdims=True) + 0 * a, where)


def exchanged(*pairs):
    def spoil(arrays):
        for first, second in pairs:
            arrays[first], arrays[second] = arrays[second], arrays[first]

    return spoil


def clean_for_corrupted(*keys):
    return exchanged(*((key.format(0), key.format(2)) for key in keys))


def figure_3(loss, title):
    keys = [f"{loss}_{{}}_{draw}" for draw in range(fig3.PRESETS["paper"].draws)]

    def hastened(arrays):
        for key in keys:
            arrays[key.format(2)][0] /= 2

    return {
        f"{title}, the gap": clean_for_corrupted(*keys),
        f"{title}, more time": hastened,
        f"{title}, more test": exchanged(*((key.format(1), key.format(2)) for key in keys)),
    }


def consistency(d):
    risk, train_error, norm, variance = range(4)
    laplace, ridge, falling, growing = (f"d{d}_{index}" for index in (0, 6, 8, 9))
    return {
        f"d = {d}: Ridge and flow": changed(ridge, lambda a: 0 * a + 0.25, train_error),
        f"d = {d}: Overfitted": times(laplace, 0.1, risk),
        f"d = {d}: Their variance": tilted(laplace, 0.7, variance),
        f"d = {d}: Spiky-smooth": plus(falling, 1e-6, train_error),
        f"d = {d}: At the large": plus(growing, 1e-14, np.s_[train_error, :, -1]),
        f"d = {d}: With ρ =": levelled(falling, -1, variance),
        f"d = {d}: With ρ ∝": levelled(growing, -1, risk),
        f"d = {d}: The risk of": tilted(laplace, 0.7, risk),
        f"d = {d}: The spiky-smooth risk": levelled(falling, -1, risk),
        f"d = {d}: Their norm": levelled(growing, -1, norm),
    }


def deep(d, space):
    own = f"depth4_d{d}_"
    return {
        f"{space}, networks tend": levelled(own + "distance", 1),
        f"{space}, the eigenvalues": tilted(own + "eigenvalues", 0.995),
        f"{space}, early stopping": tilted(own + "variance", 1.2),
        f"{space}, interpolants": times(own + "risk", 0.05),
        f"{space}, networks that are stopped": times(own + "network_risk", 1.6),
        f"{space}, training networks on": reversed_(own + "network_risk", 1),
    }


def spike_head(title, name):
    start, key = f"{title}, 40% redrawn: the", f"{name}_0.4_head"
    return {
        f"{start} head fits": times(f"{key}_curves", 0.9999),
        f"{start} head is": exchanged((f"{key}_curves", f"{name}_0.4_plain_curves")),
        f"{start} hidden": times(f"{key}_moved", 0.1),
    }


def taxonomy():
    wrong = {"line data, float64": times("line_gaussian_unfitted", 0)}
    for name in "line", "cube", "airfoil", "concrete":
        wrong |= {
            f"{name} data, the spiky": levelled(f"{name}_spiky", 1),
            f"{name} data, the Laplace": tilted(f"{name}_laplace", 0.6),
            f"{name} data, the nearest": tilted(f"{name}_neighbour", 1.5),
            f"{name} data, the Gaussian": levelled(f"{name}_gaussian", 1),
        }
    return wrong


# For each figure: words that pick out one claim, and a result that contradicts it.
WRONG = {
    "lai.fig1": {
        "nears the linear one": tilted("ntk_gaps", 1.1),
        "The gap is at most": times("ntk_gaps", 3),
        "network interpolates 8": times("widest", 0.95, 0),
        "network joins 8": plus("widest", 0.1, np.s_[0, 1::2]),
        "dial interpolates": times("dialled", 0.95, 0),
        "dial joins": exchanged(("dialled", "undialled")),
        "networks interpolate": times("networks", 0.95),
        "as they widen": reversed_("networks"),
        "Gaussian": reversed_("gaussian_gaps", 1),
    },
    "lai.fig2": {
        "squared loss": times("squared_loss", 0.01, np.s_[1:]),
        "cross-entropy": times("cross_entropy_loss", 0.01, np.s_[1:]),
    },
    "lai.fig3": figure_3("squared", "squared loss") | figure_3("cross_entropy", "cross-entropy"),
    "lai.fig4": {
        "The time from": clean_for_corrupted("label_error_{}", "test_error_{}"),
        "accuracy lost by": times("test_error_2", 0.01),
        "clean labels": plus("test_error_0", 0.2, np.s_[5:]),
    },
    "lai.convergence": {
        "network's kernel": levelled("kernel", 1),
        "network's function": levelled("function", 1),
        "network's risk": levelled("risk", 1),
        "At the start": tilted("kernel", 1.3, np.s_[..., 0]),
        "On more than four": levelled("function_8", 1),
    },
    "lai.width": {
        "stop, the sampling": tilted("stopped_sampling", 4**0.15),
        "stop, drift is": exchanged(("stopped_sampling", "stopped_drift")),
        "interpolation, the sampling": tilted("interpolated_sampling", 4**0.15),
        "interpolation, drift is": exchanged(("interpolated_sampling", "interpolated_drift")),
        "grows faster": levelled("interpolated_total", 1),
    },
    "beyond.deep": deep(1, "circle") | deep(2, "sphere"),
    "beyond.spike_head": {
        "MLP, clean": plus("mlp_0_head_curves", -0.02),
        "ConvNet, clean": plus("conv_0_head_curves", -0.02),
        "regression the head fits": times("regression_0_head_curves", 0.99),
        "regression the head is": exchanged(
            ("regression_0_head_curves", "regression_0_plain_curves")
        ),
        **spike_head("MLP", "mlp"),
        **spike_head("ConvNet", "conv"),
        **spike_head("Cross-entropy", "cross_entropy"),
        **spike_head("Adam", "adam"),
    },
    "beyond.taxonomy": taxonomy(),
    "lai.rates": {
        "the risk falls": tilted("stopped", 10 ** (1 / 12)),  # the rate n^(−1/2)
        "levels off": times("overfitted", 1.5),  # σ², as the eigenlearning equations predict
        "in every draw": times("overfitted", 0.4, np.s_[3, -1]),
        "time to overfit": tilted("settling_times", 10**-0.25),
        "within (n − 1)⁻³": times("settling_times", 3),
        "early, the paper's": times("stopped_network", 1.5),
        "early, networks with the dial": times("stopped_dial", 0.7),
        "Overfitted, the paper's": times("overfitted_network", 1.5),
        "Overfitted, networks with the dial": times("overfitted_dial", 0.7),
    },
    "lai.spectrum": {
        "any dimension": times("cloud_extremes", -1, np.s_[2, 0]),
        "λ_min(K) lies": times("least_ntk", 0.9),
        "fall as j⁻²": tilted("spectra", 0.99, 0),
        "G_α is positive": times("least_g", 0.9),
        "stated inverse": plus("inverse_error", 1e-3),
        "on [0, 1]": times("lower_margin", -1),
        "Erratum": changed("upper_margin", np.abs),
        "λ_j(G₁)": times("spectra", 0.5, 0),
        "first eigenvalue": times("spectra", 3, np.s_[2, 0]),
        "Gram eigenvalues": times("spectra", 1.01, 1),
        "ω₁": times("roots", 2, np.s_[:, 0]),
        "even j": plus("roots", 1e-3, np.s_[0, 3]),
        "odd j": plus("roots", np.pi / 2, np.s_[0, 4]),
    },
    "haas.fig1": {
        "kernel generalises": exchanged(("spiky_kernel_risk", "laplace_risk")),
        "network interpolates": plus("spiky_errors", 0.01, 0),
        "near the noise level": times("spiky_errors", 2, 1),
        "ReLU network": times("relu_errors", 0.5, 1),
        "infinite-width": exchanged(("limit", "relu")),
    },
    "haas.fig1_seeds": {
        "kernel beats": exchanged(("spiky_kernel_risk", "laplace_risk")),
        "network interpolates": plus("spiky_errors", 0.01, np.s_[:, 0]),
        "network beats": exchanged(("spiky_errors", "relu_errors")),
        "no harm": plus("spiky_errors", 0.05, np.s_[:, 1, -1]),
    },
    "haas.fig2": {
        "height ρ": plus("spiky", 0.01),
        "ridge regression": reversed_("distance_to_ridge"),
    },
    "haas.fig3": {
        "Gaussian spike": plus("kernel_errors", 1e-4),
        "Erratum": changed("squared_norms", np.square),  # the talk's version
    },
    "haas.fig3_nngp": {
        "Gaussian spike": plus("kernel_errors", 1e-4),
        "norm 1": times("squared_norms", 1.01),
        "With signs": exchanged(("alternating", "random")),
    },
    "haas.activations": {
        "Every choice": plus("kernel_errors", 1e-6, 7),
        "NTK spike fades": reversed_("ntk_spike"),
        "NNGP spike keeps": exchanged(("ntk_spike", "nngp_spike")),
    },
    "haas.bandwidths": {
        "large bandwidth": times("risks", 0.5, np.s_[..., -1]),
        "small bandwidth": times("risks", 0.5, np.s_[..., 0]),
        "best bandwidth": times("risks", 0.2, np.s_[:, -1]),
    },
    "haas.consistency": consistency(1) | consistency(2) | consistency(3),
    "haas.decomposition": {
        "kernel's parts": plus("kernel_signal", 1e-6),
        "kernel's spikes": exchanged(("kernel_signal", "kernel_spikes")),
        "network's parts": plus("signal", 1e-2),
        "network's spikes": exchanged(("signal", "spikes")),
    },
    "haas.double_descent": {
        "peaks at": changed("test", lambda a: np.roll(a, -4, axis=1)),
        "training risk is zero": plus("train", 1e-6),
        "second time": changed("test", lambda a: np.maximum.accumulate(a, axis=1)),
    },
    "haas.heatmaps": {
        "risk of ridge": times("Gaussian_ridge", 1.2),
        "right height": times("Laplace", 5),
        "wide spike": reversed_("Gaussian", 1),
    },
    "haas.neurons": {
        "ReLU is off": changed("neurons", lambda a: np.maximum(a, 0)),
        "ReLU is on": changed("neurons", lambda a: a + 0.2 * np.maximum(a, 0) ** 2),
        "No single neuron": changed("neurons", np.sort),
    },
    "haas.sine_fit": {
        "NTK spike tends": times("ntk_sine", 2, -1),
        "NNGP spike is": times("nngp_sine", 1.001),
        "NTK activation": plus("ntk_difference", 0.01, -1),
        "NNGP activation": plus("nngp_difference", 0.01, -1),
    },
}


@pytest.mark.parametrize("name", runs.names())
def test_each_claim_fails_on_a_wrong_result(name):
    result, survivors = runs.load(name, COMMITTED), []
    for index, claim in enumerate(result.claims()):
        if claim.status == "differs":  # the stored result itself contradicts it
            continue
        (spoil,) = (spoil for words, spoil in WRONG[name].items() if words in claim.name)
        arrays = {key: array.copy() for key, array in result.items()}
        spoil(arrays)
        wrong = runs.Result(result.config, arrays)
        wrong.name = name
        outcome = wrong.claims()[index]
        if outcome.status not in ("fails", "differs") or outcome.measured is None:
            survivors.append(outcome)
    assert survivors == []


def test_the_bias_excuses_no_failure_at_the_full_sizes():
    result = runs.load("haas.consistency", COMMITTED)
    arrays = {key: array.copy() for key, array in result.items()}
    for words in ("The risk of", "The spiky-smooth risk"):
        consistency(3)[f"d = 3: {words}"](arrays)
    wrong = runs.Result(result.config, arrays)
    wrong.name = result.name
    assert [claim.status for claim in wrong.claims()[-2:]] == ["fails", "fails"]
