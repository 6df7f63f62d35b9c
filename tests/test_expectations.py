"""What users of scikit-learn expect of an estimator, checked against scikit-learn."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_diabetes, load_digits
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs
from sklearn.kernel_ridge import KernelRidge
from sklearn.preprocessing import scale

from repro import data, estimators, networks
from repro.errors import InputError
from repro.estimators import KernelFlowRegressor, KernelRidgeRegressor, SpikyNetworkClassifier
from repro.kernels import Gaussian, Laplace, Matern

X, Y = load_diabetes(return_X_y=True)
X = scale(X)


@pytest.mark.parametrize("name", ["KernelFlow", "KernelRidge", "MinNorm", "SpikySmooth"])
def test_normalize_y_makes_a_fit_follow_shifts_and_scales(name):
    make = getattr(estimators, f"{name}Regressor")
    plain, moved = (make().fit(X[:100], y[:100]) for y in (Y, 3 * Y + 1e4))
    assert_allclose(moved.predict(X), 3 * plain.predict(X) + 1e4)


@pytest.mark.parametrize("solver", ["dense", "lanczos", "line"])
def test_weights_equal_scikit_learns_and_repeated_rows(rng, solver):
    x, y, weights = X[:60, 2:3], Y[:60], rng.integers(4, size=60)
    ridge = KernelRidgeRegressor(Laplace(2.0), 0.7, solver=solver, normalize_y=False).fit(
        x, y, weights / 3
    )
    expected = KernelRidge(0.7, kernel="laplacian", gamma=0.5).fit(x, y, weights / 3)
    assert_allclose(ridge.predict(-x), expected.predict(-x), rtol=1e-7)
    flow = KernelFlowRegressor(solver=solver, normalize_y=True)
    repeated = flow.fit(x.repeat(weights, 0), y.repeat(weights)).predict(-x)
    assert_allclose(flow.fit(x, y, weights).predict(-x), repeated)


def test_weights_in_a_networks_flow_equal_repeated_rows():
    network, weights = networks.MirroredNetwork(8), np.array([2, 0, 1, 3])
    weighted = networks.train_flow(network, X[:4], X[4:8, 0], [1.0], weights=weights)
    repeated = networks.train_flow(
        network, X[:4].repeat(weights, 0), X[4:8, 0].repeat(weights), [1.0]
    )
    assert_allclose(weighted(X[:9]), repeated(X[:9]), atol=1e-5)


@pytest.mark.parametrize("normalize_y", [False, True])
def test_standard_deviations_and_per_feature_bandwidths_equal_a_gaussian_process(normalize_y):
    lengths, y = np.linspace(2, 6, 10), np.c_[Y, X[:, 0]][:80]
    for kernel, same in [
        (Matern(lengths, 2.5), theirs.Matern(lengths, nu=2.5)),
        (Gaussian(2 * lengths**2), theirs.RBF(lengths)),
        (Laplace(list(lengths)), theirs.Matern(lengths, nu=0.5)),
    ]:
        ours = KernelRidgeRegressor(kernel, 0.3, normalize_y=normalize_y).fit(X[:80], y)
        process = GaussianProcessRegressor(same, alpha=0.3, optimizer=None, normalize_y=normalize_y)
        mean, std = process.fit(X[:80], y).predict(X, return_std=True)
        amplitude = (process.y_train_ * process.alpha_).mean(0)
        assert_allclose(ours.predict(X, return_std=True), (mean, std * amplitude**0.5), rtol=1e-8)
    with pytest.raises(InputError, match="one for each feature"):
        Laplace(lengths)(X[:, :3])


@pytest.mark.parametrize("tune", ["bandwidth", "per_feature"])
def test_tuning_finds_the_bandwidths_of_a_gaussian_process(rng, tune):
    x = rng.normal(size=(120, 2))
    y = np.sin(2 * x[:, 0]) + np.sin(x[:, 1]) + 0.2 * rng.normal(size=120)
    kernel = 1.0 * theirs.Matern([1, 1] if tune == "per_feature" else 1) + theirs.WhiteKernel()
    best = GaussianProcessRegressor(kernel, normalize_y=True).fit(x, y).kernel_.k1.k2.length_scale
    ours = KernelRidgeRegressor(Matern(50.0), normalize_y=True, tune=tune).fit(x, y)
    assert_allclose(ours.kernel_.bandwidth, best, rtol=0.02)
    assert ours.kernel.bandwidth == 50


def test_a_narrow_kernel_is_named_and_tuning_mends_it_and_the_default_kernel(rng):
    with pytest.warns(UserWarning, match='tune="bandwidth"'):
        KernelRidgeRegressor(Gaussian(1.0)).fit(X[:330], Y[:330])
    tuned = estimators.SpikySmoothRegressor(Gaussian(), tune="bandwidth").fit(X[:330], Y[:330])
    assert tuned.score(X[330:], Y[330:]) > 0.5
    x = np.c_[rng.normal(size=(400, 5)), np.ones(400)]
    y = np.sin(3 * x[:, 0]) + 0.05 * rng.normal(size=400)
    plain, tuned = (
        KernelRidgeRegressor(tune=t).fit(x[:120], y[:120]) for t in (None, "per_feature")
    )
    assert plain.score(x[120:], y[120:]) < 0.7 < 0.95 < tuned.score(x[120:], y[120:])


@pytest.mark.slow
def test_the_spike_head_fits_noisy_digits_and_generalises_where_the_plain_network_does_not(rng):
    x, labels = load_digits(return_X_y=True)
    noisy = data.corrupt_labels(rng, labels[:600], 0.4, 10)
    spiky, plain = (
        SpikyNetworkClassifier(rho=r, epochs=200).fit(x[:600], noisy) for r in ("auto", 0)
    )
    trained = spiky.history_(spiky._standard_x(x[:600]))  # `predict` has the labels written in
    assert np.mean(trained.argmax(1) == noisy) > 0.95
    assert spiky.score(x[600:], labels[600:]) > plain.score(x[600:], labels[600:]) + 0.1
    assert np.mean(spiky.signal(x[:600]).argmax(1) == labels[:600]) > 0.85
    assert_allclose(spiky.signal(x) + spiky.spikes(x), spiky.decision_function(x))
    assert not spiky.spikes(x[600:]).any()


@pytest.mark.slow
def test_estimators_take_a_network_for_images():
    images, y = X[:12, :9].reshape(12, 3, 3, 1), Y[:12]
    wide = estimators.WideNetworkRegressor(
        network=networks.ConvNet(64, 1), stop=None, t=0.05, normalize_y=True
    )
    ours, limit = wide.fit(images, y).predict(-images), wide.infinite_width().predict(-images)
    assert np.std(ours - limit) < 0.3 * np.std(limit)
    spiky = estimators.SpikyNetworkRegressor(networks.MLP(8, 1), 1.0, epochs=300).fit(images, y)
    assert spiky.history_.loss[-1] < 0.01 * spiky.history_.loss[0]
