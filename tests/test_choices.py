"""What the estimators choose by themselves stays sound on ordinary, untidy data."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import scale

from repro import kernels, regression
from repro.errors import InputError
from repro.estimators import (
    KernelClassifier,
    KernelFlowRegressor,
    KernelRidgeRegressor,
    SpikySmoothRegressor,
    WideNetworkClassifier,
)

X, Y = map(scale, load_diabetes(return_X_y=True))
TRAIN, TEST = np.arange(330), np.s_[330:]
REPEATS = {
    "one row": np.r_[TRAIN, 0],
    "a twentieth": np.r_[TRAIN, TRAIN[::20]],
    "bootstrap": np.random.default_rng(0).choice(TRAIN, 330),
    "all rows": np.tile(TRAIN, 2),
}


@pytest.mark.filterwarnings("ignore::repro.errors.AccuracyWarning")
@pytest.mark.parametrize("method", ["auto", "gcv", "validation"])
@pytest.mark.parametrize(
    ("make", "name"),
    [(KernelRidgeRegressor, "alpha"), (KernelFlowRegressor, "t"), (SpikySmoothRegressor, "rho")],
)
@pytest.mark.slow
def test_copies_do_not_collapse_the_choice(make, name, method, rng):
    for case, rows in REPEATS.items():
        clean = make(**{name: method}).fit(X[np.unique(rows)], Y[np.unique(rows)])
        for jitter in (0, 1e-7, 3e-4)[:: 1 if name == "alpha" else 2]:
            x = X[rows] + jitter * rng.normal(size=X[rows].shape)
            model = make(**{name: method}).fit(x, Y[rows])
            ratio = getattr(model, f"{name}_") / getattr(clean, f"{name}_")
            # A collapse is a factor of thousands toward interpolation. Jitter changes which 66
            # rows are held out, and that alone moves the choice by a factor of ten or more.
            toward = np.log10(ratio if name == "t" else 1 / ratio)
            assert abs(toward) < 0.6 if method == "gcv" else toward < 1.5, (case, jitter)
            assert model.score(X[TEST], Y[TEST]) > clean.score(X[TEST], Y[TEST]) - 0.04


def test_candidates_that_cannot_be_judged_are_kept_and_marked():
    times = [1, 1e2, 1e6, 1e9]
    model = KernelFlowRegressor(t="gcv", candidates=times).fit(X[TRAIN], Y[TRAIN])
    assert_array_equal(model.path_.t, times)
    assert_array_equal(model.path_.judged, [True, True, False, False])
    assert model.t_ == model.path_.t[model.path_.error.argmin()] == 1
    assert_allclose(model.predict_path(X[:5])[-1], Y[:5], atol=1e-8)
    with pytest.warns(ConvergenceWarning, match="cannot judge"):
        assert KernelFlowRegressor(t="gcv", candidates=[1e9, 1e6]).fit(X[TRAIN], Y[TRAIN]).t_ == 1e6


@pytest.mark.parametrize("method", ["auto", "gcv", "validation"])
def test_a_list_that_ends_too_soon_is_pointed_out(method, recwarn):
    KernelRidgeRegressor(alpha=method, candidates=[1e4, 70]).fit(X, Y)
    assert not recwarn
    with pytest.warns(ConvergenceWarning, match="end of the candidates"):
        KernelRidgeRegressor(alpha=method, candidates=[1e4, 3e3]).fit(X, Y)


@pytest.mark.slow
def test_the_classifiers_probabilities_are_usable_under_label_noise(rng):
    x, labels = load_breast_cancer(return_X_y=True)
    x, losses = scale(x), []
    for _ in range(4):  # 80 held-out rows leave much to chance
        train, test = np.split(rng.permutation(len(x)), [400])
        noisy = labels ^ (rng.uniform(size=len(x)) < 0.2)
        losses.append(
            [
                log_loss(noisy[test], model.fit(x[train], noisy[train]).predict_proba(x[test]))
                for model in (WideNetworkClassifier(200, t=100.0), LogisticRegression())
            ]
        )
    ours, theirs = np.mean(losses, axis=0)
    assert ours < 1.1 * theirs


def test_a_bootstrap_sample_of_a_wide_table_loses_nothing(rng):
    x = rng.normal(size=(700, 19))
    y = x[:, :3].sum(1) + 1.5 * rng.normal(size=700)
    rows = rng.choice(300, 300)
    clean, repeated = (KernelRidgeRegressor().fit(x[r], y[r]) for r in (np.unique(rows), rows))
    assert repeated.score(x[300:], y[300:]) > clean.score(x[300:], y[300:]) - 0.03


@pytest.mark.parametrize("make", [KernelRidgeRegressor, KernelFlowRegressor, SpikySmoothRegressor])
@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.filterwarnings("ignore::repro.errors.RepeatedInputWarning")
def test_scaling_the_weights_or_giving_the_table_twice_changes_no_chosen_fit(make, rounded):
    x, y = (np.round(X[:150, :3]), np.round(2 * Y[:150])) if rounded else (X[:150], Y[:150])
    once = make().fit(x, y).predict(x + 0.1)
    assert_allclose(make().fit(x, y, np.full(150, 10.0)).predict(x + 0.1), once, atol=1e-6)
    assert_allclose(make().fit(np.r_[x, x], np.r_[y, y]).predict(x + 0.1), once, atol=1e-6)


def test_groups_name_copies_that_lie_too_far_apart_to_be_found(rng):
    rows = np.tile(np.arange(150), 3)
    x = X[rows] + 0.2 * rng.normal(size=(450, 10))
    blind, told = (KernelRidgeRegressor().fit(x, Y[rows], groups=g) for g in (None, rows))
    assert told.alpha_ > 10 * blind.alpha_
    assert told.score(X[TEST], Y[TEST]) > blind.score(X[TEST], Y[TEST])


@given(st.integers(0, 2**16), st.integers(2, 24), st.booleans())
def test_leaving_out_equals_refitting_without_each_group(seed, count, has_ties):
    rng, kernel, ridges = np.random.default_rng(seed), kernels.Laplace(2.0), [1e-7, 0.1, 30.0]
    x = rng.integers(3, size=(24, 2)) + (not has_ties) * rng.normal(size=(24, 2))
    y, weights, groups = (
        rng.normal(size=(24, 2)),
        rng.uniform(0.5, 2, 24),
        rng.permutation(24) % count,
    )
    gram, expected = np.asarray(kernel(x + 0.0)), np.zeros(3)
    for held in np.arange(count)[:, None] == groups:
        for index, ridge in enumerate(ridges):
            system = gram[~held][:, ~held] + np.diag(ridge / weights[~held])
            misses = gram[held][:, ~held] @ np.linalg.solve(system, y[~held]) - y[held]
            expected[index] += weights[held] @ (misses**2).sum(1) / weights.sum()
    path = regression.choose(
        "alpha", kernel, x, y, weights=weights, groups=groups, candidates=ridges
    )
    assert_allclose(path.errors, expected, rtol=1e-5)


@pytest.mark.parametrize("make", [KernelRidgeRegressor, KernelFlowRegressor])
def test_one_close_pair_does_not_speak_for_interpolation(make, rng):
    x = rng.normal(size=(300, 5))
    y = np.sin(x[:, 0]) + rng.normal(size=300)
    x[1], y[1] = x[0] + 0.001 / 5**0.5, y[0] + 0.02
    model = make(kernels.Gaussian()).fit(x, y)
    assert 0.75 < np.mean((model.predict(x) - y) ** 2) < 1.25
    assert make is KernelFlowRegressor or 0.75 < model.noise_variance_ < 1.25


def sites(rng):
    site, x = np.arange(240) % 6, rng.normal(size=(240, 3))
    return x + 3 * rng.normal(size=(6, 3))[site], x[:, 0] + rng.normal(size=6)[site], site


@pytest.mark.parametrize(
    ("make", "name"), [(KernelRidgeRegressor, "alpha"), (KernelFlowRegressor, "t")]
)
def test_each_site_is_held_out_whole_and_no_row_is_lost(make, name, rng):
    (x, y, site), literal = sites(rng), {"normalize_x": False, "normalize_y": False}
    model = make(candidates=[3.0], **literal)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        model.fit(x, y, groups=site)
    fixed = make(**{name: 3.0}, **literal)
    misses = [
        fixed.fit(x[site != s], y[site != s]).predict(x[site == s]) - y[site == s] for s in range(6)
    ]
    assert_allclose(model.path_.error, np.mean(np.square(misses)))
    assert_allclose(model.predict(x), fixed.fit(x, y).predict(x), atol=1e-8)
    with pytest.raises(InputError, match="one group"):
        model.fit(x, y, groups=0 * site)


def test_groups_reach_the_estimator_inside_a_search(rng):
    x, y, site = sites(rng)
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(KernelRidgeRegressor(), {"kernel__depth": [1]}, cv=GroupKFold(2))
        found = search.fit(x, y, groups=site).best_estimator_.alpha_
    told, blind = (KernelRidgeRegressor().fit(x, y, groups=each).alpha_ for each in (site, None))
    assert found == told > 100 * blind


def test_fits_in_threads_leave_the_warnings_as_they_were():
    fits = [
        lambda: KernelRidgeRegressor(alpha="validation").fit(X[:80], Y[:80]).predict(X[:5]),
        lambda: KernelClassifier().fit(X[:80], Y[:80] > 0),
    ]
    for fit in fits:  # imports add filters of their own
        fit()
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda fit: fit(), fits * 12))
    assert warnings.filters == before
