"""What people do with a costly kernel: images and tokens, one matrix for all fits, and starts."""

import pickle

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score

from repro import diagnostics, kernels, networks, regression
from repro.errors import InputError
from repro.estimators import (
    KernelClassifier,
    KernelFlowRegressor,
    KernelRidgeRegressor,
    MinNormRegressor,
    SpikySmoothRegressor,
)

RNG = np.random.default_rng(0)
X, NEW = RNG.normal(size=(50, 4)), RNG.normal(size=(7, 4))
Y = np.sin(X[:, :2]) + 0.3 * RNG.normal(size=(50, 2))
NTK = kernels.ReluNTK()


class Counted(kernels.Kernel):
    """A costly kernel of images, which tells how many entries it has computed."""

    tally: object = kernels.static()

    def takes_images(self):
        return True

    def most_rows(self, shape):
        return 8

    def work_per_row(self, shape):
        return 10**6

    def evaluate(self, x1, x2):
        jax.debug.callback(lambda: self.tally(len(x1) * len(x2)))
        return NTK.evaluate(x1.reshape(len(x1), -1), x2.reshape(len(x2), -1))


@pytest.mark.parametrize(
    ("make", "y"),
    [
        (KernelRidgeRegressor, Y),
        (lambda kernel, **given: KernelFlowRegressor(kernel, 30.0, **given), Y[:, 0]),
        (MinNormRegressor, Y),
        (lambda kernel, **given: KernelClassifier(kernel, 30.0, **given), Y[:, 0] > 0),
    ],
)
def test_a_precomputed_matrix_gives_the_kernels_fit(make, y):
    rows, weights = np.r_[:50, 3, 3], np.r_[0, np.ones(49), 2, 1]
    own = make(NTK, normalize_x=False).fit(X[rows], y[rows], weights)
    given = pickle.loads(pickle.dumps(make("precomputed").fit(NTK(X[rows]), y[rows], weights)))
    for method in "predict", "decision_function", "predict_path":
        if hasattr(own, method):
            expected = getattr(own, method)(NEW)
            assert_allclose(getattr(given, method)(NTK(NEW, X[rows])), expected, atol=1e-7)


def test_scikit_learn_cuts_a_precomputed_matrix_on_both_sides():
    ours = KernelRidgeRegressor("precomputed", 2.0, normalize_y=False)
    theirs = KernelRidge(2.0, kernel="precomputed")
    assert_allclose(cross_val_score(ours, NTK(X), Y), cross_val_score(theirs, NTK(X), Y))


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: KernelRidgeRegressor("precomputed").fit(X, Y), "square"),
        (lambda: KernelClassifier("precomputed").fit(NTK(X, X + 1), Y[:, 0] > 0), "symmetric"),
        (lambda: MinNormRegressor("precomputed").fit(-NTK(X), Y), "positive semi-definite"),
        (lambda: SpikySmoothRegressor("precomputed").fit(NTK(X), Y), "KernelRidgeRegressor"),
        (lambda: MinNormRegressor("precomputed", tune="bandwidth").fit(NTK(X), Y), "tune"),
        (lambda: diagnostics.overfitting(MinNormRegressor("precomputed"), NTK(X), Y), "own rows"),
    ],
)
def test_what_a_precomputed_matrix_cannot_do_is_refused(use, message):
    with pytest.raises(InputError, match=message):
        use()


@pytest.mark.parametrize(
    "work",
    [
        lambda kernel, x: KernelClassifier(kernel).fit(x, Y[:, 0] > 0).t_,
        lambda kernel, x: regression.choose("t", kernel, x, Y).errors,
        lambda kernel, x: regression.ridge(kernel, x, Y, 1.0, solver="lanczos").coefficients,
        lambda kernel, x: diagnostics.spectrum(kernel, x, Y, draws=2).draws,
        lambda kernel, x: (
            diagnostics.overfitting(MinNormRegressor(kernel), x, Y, draws=2, sizes=[20, 40]).draws
        ),
    ],
    ids=["classifier", "choose", "lanczos", "spectrum", "overfitting"],
)
def test_images_are_taken_and_their_matrix_is_computed_once(work):
    entries = []
    found = work(Counted(entries.append), X.reshape(50, 2, 2))
    assert 0 < sum(entries) < 50**2
    cheap = type("Cheap", (Counted,), {"work_per_row": lambda *_: 0})(entries.append)
    assert_allclose(found, work(cheap, X.reshape(50, 2, 2)), rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_tokens_are_not_rescaled():
    normal, tokens = nn.initializers.normal(1.0), RNG.integers(4, size=(30, 5))
    layers = nn.Embed(4, 32, embedding_init=normal), nn.relu, lambda h: h.mean(1), nn.Dense(1)
    kernel = networks.limit_of(nn.Sequential(layers))
    model = SpikySmoothRegressor(kernel, 0.1, normalize_y=False).fit(tokens[:20], Y[:20, 0])
    expected = regression.ridge(kernel, tokens[:20], Y[:20, 0], 0.1)(tokens[20:])
    assert_allclose(model.signal(tokens[20:]), expected, atol=1e-8)


@pytest.mark.parametrize("t", [3.0, np.inf])
def test_the_variance_over_starts_is_that_of_neural_tangents(stax, x64, t):
    layers = stax.Dense(1, 2.0, 1.0), stax.Relu(), stax.Dense(1, 2**0.5, 1.0)
    ensemble = kernels.neural_tangents().predict.gradient_descent_mse_ensemble
    predict = ensemble(stax.serial(*layers)[2], X, Y[:, :1])
    mean, covariance = predict(None if np.isinf(t) else t, NEW, "ntk", compute_cov=True)
    model = KernelFlowRegressor(NTK, t, normalize_x=False, normalize_y=False).fit(X, Y[:, :1])
    found, std = model.predict(NEW, return_std=True)
    assert_allclose(found, mean, atol=1e-5)
    assert_allclose(std[:, 0] ** 2, np.diagonal(covariance), rtol=1e-5)
