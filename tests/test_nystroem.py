"""The approximate solver against dense algebra, and when it is taken."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from repro import data, regression
from repro.errors import InputError
from repro.estimators import KernelClassifier, KernelFlowRegressor, KernelRidgeRegressor
from repro.kernels import Gaussian, Kernel, Laplace

KERNEL, RAW = Laplace(4.0), {"normalize_y": False}


@pytest.fixture(autouse=True)
def _scaled_down(monkeypatch):
    monkeypatch.setattr("repro.regression._approximation._CENTRES", (15, 30, 60, 120))
    monkeypatch.setattr("repro.regression._nystroem._ROWS_AT_ONCE", 128)
    monkeypatch.setattr("repro.estimators._kernel._APPROXIMATE_ABOVE", 300)


def waves(rng, n, frequency=1.0, noise=0.5):
    x = rng.normal(size=(n, 2))
    return x, np.sin(frequency * x[:, 0]) + rng.normal(0, noise, n)


def approximate_gram(centres, x1, x2):
    return KERNEL(x1, centres) @ np.linalg.solve(KERNEL(centres), KERNEL(centres, x2))


@pytest.mark.parametrize("kind", [KernelRidgeRegressor, KernelFlowRegressor])
def test_the_fit_and_its_path_are_those_of_the_approximate_kernel(rng, kind):
    (x, y), new, weights = waves(rng, 400), rng.normal(size=(9, 2)), rng.uniform(1, 3, 400)
    model = pickle.loads(pickle.dumps(kind(KERNEL, **RAW).fit(x, y, weights)))
    centres, roots = model.fit_.points[model.fit_.coefficients != 0], np.sqrt(weights)
    assert (model.fit_.solver, len(centres) <= 120) == ("nystroem", True)
    values, vectors = np.linalg.eigh(approximate_gram(centres, x, x) * np.outer(roots, roots))
    values, is_ridge = values.clip(1e-12), kind is KernelRidgeRegressor
    best = model.alpha_ if is_ridge else model.t_
    for value, found in (best, model.predict(new)), (7.0, model.predict_path(new, [7.0])[0]):
        gains = (
            1 / (values + value)
            if is_ridge
            else -np.expm1(-value * values / weights.sum()) / values
        )
        dual = roots * (vectors @ (gains * (vectors.T @ (roots * y))))
        assert_allclose(found, approximate_gram(centres, new, x) @ dual, atol=1e-7)


def test_its_leave_one_out_is_exact(rng):
    (x, y), weights = waves(rng, 150), rng.uniform(1, 3, 150)
    found = regression._approximated(
        "alpha", KERNEL, x, y, weights, np.arange(150), candidates=[0.3]
    )
    gram = approximate_gram(found.features.problem.x[found.features.centres], x, x)
    inverse = np.linalg.inv(gram + np.diag(0.3 / weights))
    misses = inverse @ y / inverse.diagonal()
    assert_allclose(found.path.errors, np.average(misses**2, weights=weights), rtol=1e-7)


@pytest.mark.parametrize("kernel", [KERNEL, Gaussian(4.0)])
def test_it_ends_within_two_percent_of_the_exact_fit(rng, kernel):
    (x, y), (new, truth) = waves(rng, 900), waves(rng, 2_000)
    quick, exact = (KernelRidgeRegressor(kernel, solver=s).fit(x, y) for s in ("auto", "dense"))
    assert quick.fit_.solver == "nystroem"
    assert np.std(quick.predict(new) - truth) < 1.02 * np.std(exact.predict(new) - truth)
    assert_allclose(quick.noise_variance_, exact.noise_variance_, rtol=0.1)


def test_the_exact_solver_takes_over_where_the_error_goes_on_falling(rng):
    x, y = waves(rng, 500, frequency=5, noise=0)
    model = KernelRidgeRegressor(KERNEL).fit(x, y)
    assert (model.fit_.solver != "nystroem", model.score(x, y) > 0.999) == (True, True)
    with pytest.warns(ConvergenceWarning, match="still falls at 120 centres"):
        KernelRidgeRegressor(KERNEL, solver="nystroem").fit(x, y)


def test_a_given_value_an_interpolant_and_the_line_stay_exact(rng):
    x, y = waves(rng, 400)
    for model, rows in (
        (KernelRidgeRegressor(KERNEL, 1.0), x),
        (KernelFlowRegressor(KERNEL, np.inf), x),
        (KernelRidgeRegressor(KERNEL), x[:, :1]),
    ):
        assert model.fit(rows, y).fit_.solver != "nystroem"
    assert KernelRidgeRegressor(KERNEL, 1.0, solver="nystroem").fit(x, y).fit_.solver == "nystroem"
    with pytest.raises(InputError, match="interpolant needs every row"):
        KernelFlowRegressor(KERNEL, np.inf, solver="nystroem").fit(x, y)


def test_groups_are_held_out_whole(rng):
    (x, y), groups = waves(rng, 400), np.arange(400) % 4
    found = regression._approximated("alpha", KERNEL, x, y, np.ones(400), groups, candidates=[0.5])
    gram = approximate_gram(found.features.problem.x[found.features.centres], x, x)
    assert_array_equal(np.sort(found.held), np.arange(400))
    for group in range(4):
        held, kept = found.held[groups[found.held] == group], groups != group
        dual = np.linalg.solve(gram[np.ix_(kept, kept)] + 0.5 * np.eye(300), y[kept])
        own = found.outputs[groups[found.held] == group, 0]
        assert_allclose(own, gram[held][:, kept] @ dual, atol=1e-7)


def test_the_classifier_is_calibrated_on_the_rows_that_chose_its_time(rng):
    x, y = make_blobs(3_000, 3, centers=3, random_state=0)
    noisy = data.corrupt_labels(rng, y, 0.45, 3)
    model = KernelClassifier().fit(x[:1_000], noisy[:1_000])
    assert (model.fit_.solver, model.score(x[1_000:], y[1_000:]) > 0.98) == ("nystroem", True)
    assert_allclose(model.predict_proba(x[1_000:]).max(1).mean(), 0.7, atol=0.05)


def test_an_indefinite_kernel_is_refused(rng):
    class Bumpy(Kernel):
        def evaluate(self, x1, x2):
            return Laplace(4.0).evaluate(x1, x2) - 0.9 * Gaussian(0.5).evaluate(x1, x2)

    with pytest.raises(InputError, match="not positive semi-definite"):
        KernelRidgeRegressor(Bumpy(), solver="nystroem").fit(*waves(rng, 200))
