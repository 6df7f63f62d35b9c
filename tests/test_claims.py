"""No claim holds, or is excused, whatever the arrays say: a wrong result makes each one fail."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

from repro import runs
from repro.haas import _estimators
from repro.lai import _lazy_regime

COMMITTED = Path(__file__).parents[1] / "figures"


def changed(key, change, **where):
    def spoil(dataset):
        dataset[key].loc[where] = change(dataset[key].loc[where].copy())

    return spoil


def times(key, factor, **where):
    return changed(key, lambda a: a * factor, **where)


def plus(key, amount, **where):
    return changed(key, lambda a: a + amount, **where)


def reversed_(key, dim, **where):
    return changed(key, lambda a: np.flip(a.values, a.get_axis_num(dim)), **where)


def tilted(key, dim, power, **where):
    """This adds `power` to the log-log slope along `dim`, and keeps the first value."""
    return changed(key, lambda a: a * (a[dim] / a[dim].values[0]) ** power, **where)


def levelled(key, dim, **where):
    return changed(key, lambda a: 0 * a + a.mean(dim), **where)


def copied(key, dim, source, target):
    def spoil(dataset):
        dataset[key].loc[{dim: target}] = dataset[key].sel({dim: source}).values

    return spoil


def shifted(keys, dim, steps, **where):
    """The curves come so many records later, or earlier."""

    def later(curves):
        places = (np.arange(curves.sizes[dim]) - steps).clip(0, curves.sizes[dim] - 1)
        return curves.isel({dim: places}).values

    return together(*(changed(key, later, **where) for key in keys.split()))


def together(*spoils):
    return lambda dataset: [spoil(dataset) for spoil in spoils]


def exchanged(first, second):
    return lambda dataset: dataset.update({first: dataset[second], second: dataset[first]})


def with_p_reversed(*keys):
    return together(*(reversed_(key, "p") for key in keys))


def after(key, dim, time, amount, **where):
    return changed(key, lambda a: a + amount * (a[dim] > time), **where)


CURVES, LONG = "label_error test_error", "long_label_error long_test_error"
EXCHANGED_GAPS = together(
    *(copied(key, "p", *move) for key in CURVES.split() for move in ((0, 0.3), (0.6, 0)))
)
FALLING, GROWING = _estimators.SPIKY
NETWORK = {"long_model": "network"}

# For each figure: words that pick out one claim, and a result that contradicts it.
WRONG = {
    "lai.fig1": {
        "nears the linear one": tilted("gap_distance", "gap_n", 0.3),
        "The gap is at most": times("gap_distance", 3),
        "network joins": plus("long_network", 1),
        "as they widen": reversed_("networks", "m"),
        "Gaussian": tilted("gap_distance", "gap_n", -4),
    },
    "lai.fig2": {
        "much smaller": changed("train_loss", lambda a: a * np.where(a.time > 0, 0.01, 1))
    },
    "lai.fig3": {
        "From p = 0 to": EXCHANGED_GAPS,
        "From p = 0.3": shifted(CURVES, "time", -12, p=0.6),
        "accuracy lost by": with_p_reversed(*CURVES.split()),
        "clean labels, t_label": copied("test_error", "p", 0.6, 0),
        "is tiny": with_p_reversed(*CURVES.split()),
        "comes nearer": together(
            *(reversed_(f"long_{k}", "long_p") for k in ("train_loss", *CURVES.split()))
        ),
        "weakest signal": shifted(LONG, "long_time", -30, **NETWORK),
        "Linearised": shifted(LONG, "long_time", -30, long_model="linearised"),
        "about when": shifted(LONG, "long_time", -70, **NETWORK),
        "Kinks at rest": copied("kinks_rate", "kinks_kind", "free", "held"),
    },
    "lai.fig4": {
        "From p = 0 to": EXCHANGED_GAPS,
        "From p = 0.3": with_p_reversed(*CURVES.split()),
        "is tiny": EXCHANGED_GAPS,
        "accuracy lost by": with_p_reversed(*CURVES.split()),
        "clean labels, t_label": after("test_error", "time", 5, 0.2, p=0),
    },
    "lai.convergence": {
        "network's kernel": levelled("kernel", "m"),
        "network's function": levelled("function", "m"),
        "network's risk": levelled("risk", "m"),
        "At the start": tilted("kernel", "m", 0.25),
        "more dimensions": levelled("space_kernel", "space_m", space_d=5),
        "so few points": plus("bend", 0.1),
        "On more than four": levelled("function", "m", n=8),
        "On up to four": tilted("function", "m", 0.3, n=4),
    },
    "lai.width": {
        "sampling error falls": tilted("sampling", "m", 0.15),
        "the drift falls": tilted("drift", "m", 0.3),
        "Drift is": exchanged("sampling", "drift"),
        "grows faster": levelled("total", "n", regime="interpolated"),
    },
    "lai.rates": {
        "smooth target": tilted("risk", "n", 1 / 6),  # the rate n^(−1/2)
        "minimax rate": tilted("edge_risk", "edge_n", -2 / 15),  # the rate n^(−4/5)
        "rate peaks": tilted("edge_risk", "edge_n", -0.3, edge_theta=0.5),
        "is exceeded": changed("edge_risk", lambda a: a * (1 + 9 * (a.edge_draw % 10 == 0))),
        "levels off": times("risk", 1.5),  # σ², as the eigenlearning equations predict
        "in every draw": times("risk", 0.4, draw=3),
        "time to overfit": tilted("settling_time", "settling_n", -0.5),
        "within (n − 1)⁻³": times("settling_time", 3),
        "networks' risk falls": levelled("risk", "n", model="network"),
        "paper's networks have": times("risk", 100, model="network"),
        "lazy networks have": times("risk", 0.7, model="lazy"),
    },
    "lai.spectrum": {
        "any dimension": times("cloud_least", -1, d=3),
        "λ_min(K) lies": times("least_ntk", 0.9),
        "fall as j⁻²": tilted("ntk_spectrum", "j", -0.5),
        "G_α is positive": times("least_g", 0.9),
        "stated inverse": plus("inverse_error", 1e-3),
        "on [0, 1]": plus("lower_margin", -1e-6),
        "Erratum": changed("upper_margin", abs),
        "λ_j(G₁)": times("ntk_spectrum", 0.5),
        "first eigenvalue": times("g_spectrum", 3, j=1),
        "Gram eigenvalues": times("g_spectrum", 1.01),
        "ω₁": times("roots", 2, j=1),
        "even j": plus("roots", 1e-3, j=4),
        "odd j": plus("roots", np.pi / 2, j=5),
    },
    "lai.lemmas": {
        **{
            words: plus("lazy_ratio", 1, lazy_lemma=lemma)
            for lemma, words in _lazy_regime.BOUNDS.items()
        },
        "has E = 1": times("filter_at_tau", 1.1),
        "serves all powers": times("filter_second", 1.1),
        "O(√log n)": tilted("bend", "n", 0.5),
        "quadratic term": plus("quadratic_error", 1e-3),
        "Each g_p": times("least_g", -1),
        "outer columns": plus("corner", -0.1),
        "Its inner entries": times("largest_share", 3),
        "at most 21": times("largest_entry", 100),
        "stated second derivative": plus("bend_error", 0.1),
        "three powers": times("products", 100, power=3),
    },
    "haas.fig1": {
        "kernel generalises": times("risk", 0.1, model="laplace"),
        "network interpolates": plus("training_error", 0.01),
        "near the noise level": times("training_risk", 2),
        "ReLU network": times("training_risk", 0.5),
        "infinite-width": copied("fit", "model", "relu", "limit"),
    },
    "haas.fig1_seeds": {
        "kernel beats": times("risk", 0.5, model="laplace"),
        "network interpolates": plus("training_error", 0.01),
        "network beats": reversed_("training_risk", "training_model"),
        "no harm": after("training_risk", "training_epoch", 2_000, 0.05),
        "best epoch": times("training_risk", 2, training_model="spiky"),
        "infinite-width": times("anatomy_from_limit", 4),
        "take up": times("anatomy_correlation", 0.5),
        "its sines": plus("anatomy_share", 0.2),
    },
    "haas.fig2": {"ridge regression": reversed_("distance_to_ridge", "gamma")},
    "haas.fig3": {
        "Gaussian spike": plus("kernel_error", 1e-4),
        "Erratum": changed("squared_norm", np.square),  # the talk's version
    },
    "haas.fig3_nngp": {
        "Gaussian spike": plus("kernel_error", 1e-4),
        "norm 1": times("squared_norm", 1.01),
        "With signs": reversed_("activation", "signs"),
    },
    "haas.activations": {"fades": reversed_("activation", "kind")},
    "haas.bandwidths": {
        "large bandwidth": times("risk", 0.5),
        "small bandwidth": times("risk", 0.5),
        "In the plane": tilted("plane_risk", "plane_n", -0.6),
        "best bandwidth": tilted("risk", "n", -2 / 3),
    },
    "haas.consistency": {
        **{
            f"{name}:": times("risk", 1e-3, estimator=name, d=2)
            for name in _estimators.INTERPOLANTS + _estimators.STOPPED
        },
        "stopped below": times("train_error", 3, estimator=_estimators.STOPPED[1]),
        "The variance of": tilted("further_variance", "further_n", -0.19),
        "Their risk levels": tilted("risk", "n", -0.19, d=3),
        "variance falls as": tilted("variance", "n", 0.19, d=3, estimator=FALLING),
        "does so at least": tilted("risk", "n", 0.24, d=3, estimator=FALLING),
        "short of optimal": levelled("risk", "n", estimator=GROWING),
        "rough target": tilted("rough_risk", "rough_size", -2 / 15),  # the rate n^(−4/5)
        "spiky activation": tilted("rough_risk", "rough_size", 1 / 6),
        "unbounded": levelled("rough_risk", "rough_size"),
        "That is so": levelled("rate_risk", "rate_n"),
        "norm outgrows": levelled("norm", "n", estimator=GROWING),
        "Tuned ridge": levelled("risk", "n", estimator=_estimators.TUNED),
    },
    "haas.decomposition": {"take up the noise": exchanged("signal", "spikes")},
    "haas.derivatives": {
        "outgrows": tilted("derivative", "n", -0.25, activation="spiky"),
        "From 32": tilted("derivative", "n", -0.25, activation="spiky"),
        "falls nonetheless": copied("risk", "activation", "ReLU", "spiky"),
        "larger derivative": reversed_("finite_derivative", "finite_activation"),
        "However γ": tilted("schedule_risk", "schedule_n", -0.5, schedule_power=2.0),
    },
    "haas.double_descent": {
        "peaks at": shifted("test", "features", -4),
        "second time": tilted("test", "features", 0.5),
        "descends, rises": levelled("network_test", "network_m"),
    },
    "haas.heatmaps": {
        "risk of ridge": times("ridge", 1.2, family="Gaussian"),
        "right height": times("risk", 5, family="Laplace"),
        "wide spike": reversed_("risk", "gamma"),
    },
    "haas.networks": {
        "interpolate the noisy": plus("train_error", 0.02, n=1_024),
        "Their risk falls": levelled("network", "n"),
        "goes on falling": levelled("limit", "n"),
        "far below": times("network", 10),
        "networks do as well": times("network", 100),
        "limit does as well": times("limit", 100),
        "limit kernel": times("limit", 2),
        "network interpolates": together(
            *(copied("law_train_error", "law_factor", 1, factor) for factor in (0.25, 4))
        ),
        "also follows": together(
            changed("law_train_error", lambda a: a.fillna(0), law_varied="variance"),
            changed(
                "law_distance",
                lambda a: 0 * a.fillna(0) + 1_400 * a.law_factor**2 / a.law_m,
                law_varied="variance",
            ),
        ),
        "once they overlap": levelled("overlap_limit", "overlap_n"),
        "catastrophic": levelled("overlap_limit", "overlap_n"),
    },
    "haas.neurons": {
        "No single neuron": changed("neurons", lambda a: a * (abs(a.angle) < 0.1)),
        "Their sum": exchanged("signal", "spikes"),
    },
    "haas.sine_fit": {
        "NTK spike tends": times("sine", 2, gamma=0.01),
        "smooth + spike": plus("difference", 0.01, gamma=0.01, kind="nngp"),
    },
    "beyond.deep": {
        "tend to their": levelled("widening_distance", "widening_m", widening_network="depth4"),
        "eigenvalues": changed("eigenvalues", lambda a: a * 0.995**a.degree, d=2),
        "leaves a variance": tilted("variance", "n", 0.2, d=2),
        "Interpolants": times("risk", 0.05),
        "stopped early have": times("finite_risk", 1.6),
        "Training networks on": reversed_("finite_risk", "finite_regime"),
    },
    "beyond.saturation": {
        "Ridge saturates": tilted("bias", "n", -1, fit="ridge"),
        "falls faster": copied("bias", "fit", "ridge", "flow"),
        "On random points": tilted("bias", "n", 1, s=4),
        "On a grid": copied("grid_bias", "grid_s", 3, 4),
        "hardly shows": times("path", 2, fit="ridge"),
        "as predicted": times("path", 1.3),
        "ridge plus": copied("spiky_risk", "spike", "narrow", "wide"),
    },
    "beyond.initialisation": {
        "lowers the rate": copied("risk", "start", "mirrored", "ordinary"),
        "at least twice": copied("risk", "start", "mirrored", "ordinary"),
        "as predicted": times("risk", 1.4),
        "Finite networks": copied("finite_risk", "finite_start", "mirrored", "ordinary"),
    },
    "beyond.dimension": {
        "has a bump": levelled("variance", "n"),
        "has another": levelled("variance", "n"),
        "trough sinks": tilted("variance", "d", 0.5),
        "is as predicted": times("variance", 1.2),
        "From 16": times("variance", 1.1),
    },
    "beyond.tempered": {
        "passes on": times("variance", 1.5),
        "in L₁": tilted("line_risk", "line_n", 0.1),
        "In L₂": levelled("line_risk", "line_n"),
    },
    "beyond.robustness": {
        "kernel's risk": levelled("risk", "n"),
        "kernel's worst-case": copied("worst", "fit", "signal", "spiky"),
        "ridge falls": copied("worst", "fit", "spiky", "regularised"),
        "largest noise": times("worst", 1.3),
        "interpolate": plus("finite_train_error", 0.02, finite_n=64),
        "network's risk": tilted("finite_risk", "finite_n", 0.8),
        "network's worst-case": copied("finite_worst", "finite_fit", "signal", "spiky"),
        "early falls": copied("finite_worst", "finite_fit", "spiky", "regularised"),
        "network's signal": copied("finite_worst", "finite_fit", "spiky", "signal"),
        "That signal": copied("finite_worst", "finite_fit", "spiky", "signal"),
    },
    "beyond.smoothness": {
        "power law is": tilted("relu_random", "relu_size", 1),
        "On a grid": tilted("regular", "size", 0.5, d=2),
        "As conjectured": tilted("random", "size", -1, nu=0.5),
        "Outside": tilted("random", "size", 0.5, d=3),
        "On the border": tilted("random", "size", 1, d=2),
        "A pair": tilted("pair_square", "pair_gap", -0.75, pair_nu=0.625),  # the conjecture's power
        "grows as": tilted("random", "size", -1, nu=1.5, d=1),
    },
    "beyond.spike_head": {
        "clean labels": plus("score", -0.03, model="head"),
        "fits every label": times("score", 0.9999, recipe="adam"),
        "within two points": copied("score", "model", "plain", "head"),
        "features move": times("moved", 0.1, recipe="conv"),
        "regression the head fits": times("score", 0.99),
        "regression the head is": copied("score", "model", "plain", "head"),
    },
    "beyond.convolutional": {
        "Finite networks": levelled("widening_distance", "widening_m"),
        "higher risk": copied("risk", "fit", "stopped", "interpolated"),
        "do not halve": tilted("risk", "n", -2),
        "every label": plus("misfit", 1e-3),
        "the risk of the best": copied("risk", "fit", "interpolated", "spiky"),
        "raise the accuracy": times("accuracy", 0.5, fit="spiky"),
    },
    "beyond.human_noise": {
        "fits every label": times("training", 0.9999),
        "within two points": changed("is_right", lambda a: a * (a.image % 3 > 0), rho=1_600),
        "no harm": changed("is_right", lambda a: a * ((a.image % 2) | (a.epoch < 20))),
        "ends above": changed("is_right", lambda a: a * (a.image % 2), rho=1_600),
    },
    "beyond.pretrained": {
        "fit every label": times("training", 0.999, fit="spiky"),
        "within a point": changed("is_right", lambda a: a * (a.image % 20 > 0), fit="spiky"),
        "is worse than": together(
            copied("is_right", "fit", "stopped", "plain"),
            changed("is_right", lambda a: a * (a.image % 20 > 0), fit="spiky"),
        ),
        "do not cure": changed("is_right", lambda a: a * (a.image % 3 > 0), fit="plain", n=625),
        "both learning curves": times("predicted", 1.5, fit="plain"),
        "Uneven leverage": times("overshoot", 1.1),
        "ROC curve": reversed_("score", "detector"),
        "F1": reversed_("is_flagged", "detector"),
        "five points": changed("is_flagged", lambda a: a * (a.labelled % 2)),
    },
    "beyond.taxonomy": {
        "spiky-smooth": tilted("amplification", "n", 1, fit="spiky"),
        "Laplace": tilted("amplification", "n", -0.7, fit="laplace"),
        "nearest": tilted("amplification", "n", 0.6, fit="neighbour"),
        "is catastrophic": levelled("amplification", "n", fit="gaussian"),
        "float64": times("unfitted", 0),
    },
}


@pytest.mark.parametrize("name", runs.names())
@pytest.mark.slow
def test_each_claim_fails_on_a_wrong_result(name):
    result, survivors = runs.load(name, COMMITTED), []

    @cache
    def claims_after(spoil):
        wrong = runs.Result(result.config, result.dataset)
        wrong.name = name
        spoil(wrong.dataset)
        return wrong.claims()

    for index, claim in enumerate(result.claims()):
        (spoil,) = (spoil for words, spoil in WRONG[name].items() if words in claim.name)
        outcome = claims_after(spoil)[index]
        if outcome.status != "fails" or outcome.measured is None:
            survivors.append(outcome)
    assert survivors == []


@pytest.mark.parametrize("slope", np.arange(-0.13, -0.05, 0.01))
def test_no_curve_both_levels_off_and_falls(slope):
    result = runs.load("haas.consistency", COMMITTED)
    for key in "risk", "variance":
        changed(key, lambda a: 0 * a + a.n**slope, d=3)(result.dataset)
    held = " ".join(claim.name for claim in result.claims() if claim.status == "holds")
    assert not ("levels off" in held and ("variance falls" in held or "at least" in held))
