"""With no setting changed, the estimators are right on tables as they come."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning

from repro import data, estimators, kernels, regression
from repro.errors import InputError
from repro.estimators import KernelRidgeRegressor

X, Y = load_diabetes(return_X_y=True, scaled=False)
QUICK = {
    "KernelFlow": {},
    "KernelRidge": {},
    "MinNorm": {},
    "SpikySmooth": {},
    "WideNetwork": {"width": 16, "stop": None, "t": 1.0},
    "SpikyNetwork": {"rho": 1.0, "epochs": 3},
}


@pytest.mark.parametrize("name", QUICK)
def test_the_units_of_columns_and_targets_change_no_prediction(name, rng):
    model = getattr(estimators, f"{name}Regressor")(**QUICK[name])
    scale, shift = 10 ** rng.uniform(-3, 3, 10), rng.normal(size=10)
    plain = model.fit(X[:60], Y[:60]).predict(X)
    moved = model.fit(scale * X[:60] + shift, 1e-3 * Y[:60] + 7).predict(scale * X + shift)
    assert_allclose(1e3 * (moved - 7), plain, atol=0.05)


@pytest.mark.parametrize(
    "kernel", [kernels.ReluNTK(), kernels.Gaussian(), kernels.Laplace(), kernels.Matern()]
)
def test_raw_diabetes_is_predicted_under_any_kernel(kernel):
    assert KernelRidgeRegressor(kernel).fit(X[:330], Y[:330]).score(X[330:], Y[330:]) > 0.45


def test_a_given_bandwidth_keeps_its_units_and_a_kernel_by_itself_is_literal():
    model = KernelRidgeRegressor(kernels.Laplace(50.0), 0.3, normalize_y=False).fit(X[:80], Y[:80])
    assert_allclose(
        model.predict(X), regression.ridge(kernels.Laplace(50.0), X[:80], Y[:80], 0.3)(X)
    )
    assert_allclose(kernels.Gaussian()(X[:5] / 99), kernels.Gaussian(1.0)(X[:5] / 99))


@pytest.mark.parametrize("name", ["SpikySmooth", "SpikyNetwork"])
def test_the_spike_estimators_interpolate_on_unix_times(name, rng):
    x, y = 1.7e9 + np.arange(40.0)[:, None], rng.normal(size=40)
    model = getattr(estimators, f"{name}Regressor")(**QUICK[name]).fit(x, y)
    assert_allclose(model.predict(x), y, atol=1e-6)


@pytest.mark.filterwarnings("ignore::repro.errors.RepeatedInputWarning")
def test_equal_rows_keep_their_votes():
    x, y = np.repeat([[0], [0], [1], [1]], [9, 1, 2, 8], 0), np.repeat([0, 1, 0, 1], [9, 1, 2, 8])
    model = estimators.SpikyNetworkRegressor(rho=1.0, epochs=3).fit(x, y)
    assert_allclose(model.predict([[0], [1]]), [0.1, 0.8])


@pytest.mark.parametrize("name", ["airfoil", "concrete"])
def test_the_intervals_cover_about_95_new_rows_in_100(name, rng):
    x, y = data.load_uci(name)
    train, test = np.split(rng.permutation(len(x)), [500])
    model = KernelRidgeRegressor().fit(x[train], 9 * y[train])
    mean, std = model.predict(x[test], return_std=True)
    assert (
        0.9
        < np.mean(abs(9 * y[test] - mean) < 1.96 * np.sqrt(std**2 + model.noise_variance_))
        < 0.99
    )


def test_the_grid_of_ridges_goes_on_while_its_best_is_at_an_end(rng, recwarn):
    x = rng.uniform(size=(150, 1))
    y = np.sin(5 * x[:, 0]) + 1e-4 * rng.normal(size=150)
    path = KernelRidgeRegressor(kernels.Gaussian()).fit(x, y).path_
    assert 0 < path.error.argmin() < len(path.error) - 1
    assert not [each for each in recwarn if each.category is ConvergenceWarning]


def test_tuning_the_laplace_kernel_finds_the_one_feature_that_matters(rng):
    x = rng.normal(size=(150, 3))
    y = np.sin(2 * x[:, 0]) + 0.1 * rng.normal(size=150)
    first, *others = (
        KernelRidgeRegressor(kernels.Laplace(), tune="per_feature").fit(x, y).kernel_.bandwidth
    )
    assert min(others) > 10 * first


def test_a_constant_output_moves_no_bandwidth_and_tuning_keeps_the_line_solver(rng):
    model = KernelRidgeRegressor(kernels.Matern(), tune="bandwidth")
    alone = model.fit(X[:60], Y[:60]).kernel_.bandwidth
    assert_allclose(
        model.fit(X[:60], np.c_[Y[:60], np.full(60, 0.1)]).kernel_.bandwidth, alone, rtol=1e-3
    )
    x = rng.uniform(size=(300, 1))
    tuned = KernelRidgeRegressor(alpha=0.1, tune="bandwidth").fit(
        x, np.sin(9 * x[:, 0]) + 0.1 * rng.normal(size=300)
    )
    assert tuned.fit_.solver == "line"


def test_dates_in_a_polars_frame_are_refused():
    import polars

    days = (np.datetime64("2021-03-01") + np.arange(50)).astype("M8[us]")
    with pytest.raises(InputError, match="when"):
        KernelRidgeRegressor().fit(polars.DataFrame({"when": days, "a": X[:50, 0]}), Y[:50])
