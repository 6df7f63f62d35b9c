"""The diagnoses give what theory says."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_wine
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from repro import data
from repro.diagnostics import OverfittingReport, noise_profile, overfitting, spectrum
from repro.diagnostics._candidates import SPIKY, for_classes
from repro.errors import InputError
from repro.estimators import (
    KernelClassifier,
    KernelRidgeRegressor,
    MinNormRegressor,
    SpikySmoothRegressor,
)
from repro.kernels import Gaussian, Laplace, ReluNTK

SIZES = [30, 100, 250]


def uniform(d, n=2_000):
    rng = np.random.default_rng(d)
    x = rng.uniform(size=(n, d))
    return x, np.sin(2 * np.pi * x.mean(1)) + 0.5 * rng.normal(size=n)


@pytest.mark.parametrize(
    ("estimator", "sample", "verdict", "level"),
    [
        (KNeighborsRegressor(1), uniform(3), "tempered", 1),
        (MinNormRegressor(Laplace()), uniform(1), "tempered", 2 / 3),
        (MinNormRegressor(), uniform(1), "tempered", 2 / 3),
        (MinNormRegressor(Laplace()), uniform(3), "tempered", None),
        (SpikySmoothRegressor(Laplace(1.0), 1.0), uniform(3), "benign", None),
        (MinNormRegressor(Gaussian(5.0)), data.load_uci("airfoil"), "catastrophic", None),
        (MinNormRegressor(Gaussian()), uniform(1), "not interpolating", None),
        (
            make_pipeline(StandardScaler(), KernelRidgeRegressor()),
            uniform(3),
            "not interpolating",
            None,
        ),
        (Ridge(), uniform(3), "not interpolating", None),
    ],
)
def test_known_cases_get_their_verdict(estimator, sample, verdict, level):
    report = overfitting(estimator, *sample, sizes=SIZES, draws=8)
    assert report.verdict == verdict
    assert verdict in str(report)
    assert ("Rounding" in report.sentence) == (estimator.get_params().get("kernel") == Gaussian())
    if level:
        assert_allclose(report.amplification[-1], level, rtol=0.08)


def test_the_closed_form_equals_refitting_with_noise():
    ours = make_pipeline(StandardScaler(), MinNormRegressor(Laplace(2.0)))
    exact, sampled = (
        overfitting(each, *uniform(3), sizes=[60, 120], draws=30).amplification
        for each in (ours, TransformedTargetRegressor(ours))
    )
    assert_allclose(sampled, exact, rtol=0.1)


def test_wide_intervals_and_a_high_falling_curve_leave_it_undecided(rng):
    assert (
        OverfittingReport(np.array(SIZES), np.tile([0.9, 0.6, 0.4], (3, 1)), np.zeros(3)).verdict
        == "undecided"
    )
    assert (
        OverfittingReport(np.array(SIZES), rng.lognormal(0, 1, (3, 3)), np.zeros(3)).verdict
        == "undecided"
    )


def test_a_table_with_texts_goes_through_a_random_pipeline():
    x, y = uniform(2, 200)
    table = pd.DataFrame({"a": x[:, 0], "side": np.where(x[:, 1] > 0.5, "left", "right")})
    columns = make_column_transformer((OneHotEncoder(), ["side"]), remainder="passthrough")
    trees = make_pipeline(columns, ExtraTreesRegressor(3))
    first, again = (
        overfitting(trees, pd.concat([table] * k), np.tile(y, k), draws=2) for k in (1, 2)
    )
    assert_array_equal(first.draws, again.draws)
    assert first.unfitted.max() < 1e-9
    for arguments, said in [
        ((LogisticRegression(), x, y), "regressor"),
        ((Ridge(), x[:30], y[:30]), "at least 40"),
        ((Ridge(), x, y[1:]), "shape"),
    ]:
        with pytest.raises(InputError, match=said):
            overfitting(*arguments)


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_the_spectrum_is_the_gram_matrixs_and_predicts_learning_in_many_dimensions(rng, alpha):
    x = data.sphere(rng, 500, 12)
    y = 3 * x[:, 0] + 8 * x[:, 1] * x[:, 2] + 0.3 * rng.normal(size=500)
    report = spectrum(ReluNTK(), x, y, alpha=alpha)
    values, vectors = np.linalg.eigh(ReluNTK()(x) / 500)
    assert_allclose(report.eigenvalues, values[::-1], rtol=1e-8)
    y -= y.mean()
    assert_allclose(report.shares, (y @ vectors)[::-1] ** 2 / (y @ y), atol=1e-9)
    assert_allclose(report.predicted, report.measured, rtol=0.1)
    axis = Figure().subplots()
    assert report.plot(axis) is axis
    assert_array_equal(axis.lines[0].get_ydata(), report.eigenvalues)


def test_on_the_line_the_prediction_fails_as_the_report_says(rng):
    report = spectrum(ReluNTK(), rng.uniform(size=1_000), rng.normal(size=1_000), sizes=[40, 80])
    assert_allclose([report.predicted[-1], report.measured[-1]], [2, 5 / 3], rtol=0.1)
    assert "fail in very few dimensions" in report.sentence


def test_a_falling_curve_is_described_by_its_power_and_its_sizes():
    draws = 2 * np.array(SIZES) ** np.array([[-0.24], [-0.25], [-0.26]])
    said = OverfittingReport(np.array(SIZES), draws, np.zeros(3)).sentence
    assert "falls slowly, as n^(−0.25)" in said
    assert "undecided" not in said
    level = OverfittingReport(np.array(SIZES), np.ones((3, 3)), np.zeros(3))
    assert "these sizes" in level.sentence


def test_the_spectrum_takes_the_noise_off_an_easy_target_and_covers_its_decay():
    reports = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(500, 5))
        y = x[:, 0] + 0.7 * rng.normal(size=500)
        reports.append(spectrum(ReluNTK(), x, y, sizes=[5, 9], draws=2))
    assert_allclose(np.mean([r.noise_variance for r in reports]), 0.49, rtol=0.06)
    assert min(r.signal_shares[:6].sum() for r in reports) > 0.9
    assert max(r.shares[:100].sum() for r in reports) < 0.9
    spread = np.std([r.decay for r in reports], ddof=1)
    assert 1 < np.mean([r.decay_error for r in reports]) / spread < 6


@pytest.mark.parametrize("classes", [2, 5])
def test_one_nearest_neighbour_gives_the_diagonal(rng, classes):
    x = rng.uniform(size=(1_600, 1))
    names = np.array(list("abcde"))[(classes * x[:, 0]).astype(int)]
    profile = noise_profile(KNeighborsClassifier(1), x, names)
    assert_allclose(profile.error, profile.flipped, atol=0.025)
    assert (profile.interval[0] <= profile.error).all()
    assert (profile.verdict, round(profile.passed_on, 1)) == ("tempered", 1)


@pytest.mark.parametrize(
    ("classifier", "verdict"),
    [
        (KNeighborsClassifier(40, weights=lambda d: 1 + 1e9 * (d == 0)), "benign"),
        (LogisticRegression(), "not interpolating"),
        (KernelClassifier(Gaussian(0.15), np.inf), "catastrophic"),
    ],
)
def test_other_classifiers_get_their_verdict(rng, classifier, verdict):
    x = rng.normal(size=(600, 2)) / 4 + np.resize([[0.4], [-0.4]], (600, 1))
    profile = noise_profile(classifier, x, x.sum(1) > 0, size=100, flipped=[0.05, 0.2])
    assert profile.verdict == verdict
    with pytest.raises(InputError, match="all below"):
        noise_profile(classifier, x, x.sum(1) > 0, flipped=[0.5])
    with pytest.raises(InputError, match="one class for each"):
        noise_profile(classifier, x, x[:, 0])


def test_the_pages_spiky_classifier_chooses_its_height_for_the_flipped_labels():
    x, y = load_wine(return_X_y=True)
    plain, spiky = (
        noise_profile(each, StandardScaler().fit_transform(x), y, flipped=[0.4]).passed_on
        for each in (KernelClassifier(t=np.inf), for_classes("ntk", 13)[SPIKY].estimator)
    )
    assert spiky < plain / 1.5
