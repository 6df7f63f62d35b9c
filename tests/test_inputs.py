"""Inputs that are more than their numbers: dates, narrow types, shared arrays, NumPy's scalars."""

import datetime

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from repro import activations, estimators, kernels, networks, regression, runs
from repro.errors import AccuracyWarning, DivergenceError, InputError
from repro.lai import fig1

DAYS = np.arange("2020-01-01", "2020-01-07", dtype="datetime64[D]")[:, None]
X, Y = np.arange(6.0)[:, None], np.arange(6.0) % 2
ENTRIES = {
    "kernel": kernels.Laplace(1.0),
    "activation": activations.spiky_relu(),
    "ridge": lambda x: regression.ridge(kernels.Laplace(1.0), x, Y, 1.0),
    "fit": lambda x: regression.ridge(kernels.Laplace(1.0), X, Y, 1.0)(x),
    "training": lambda x: networks.train_flow(networks.MirroredNetwork(4), x, Y, 1.0),
    "neurons": lambda x: networks.MirroredNetwork(4).preactivations({"params": {}}, x),
    "estimator": lambda x: estimators.MinNormRegressor().fit(x, Y),
    "targets": lambda y: estimators.MinNormRegressor().fit(X, y),
    "predict": lambda x: estimators.MinNormRegressor().fit(X, Y).predict(x),
    "classifier": lambda x: estimators.WideNetworkClassifier().fit(x, Y),
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_what_a_float_cannot_mean_is_refused_with_a_remedy(entry):
    for value, remedy in [
        (DAYS, "fixed origin"),
        (DAYS - DAYS[0], "fixed origin"),
        (pd.DataFrame({"day": DAYS[:, 0], "size": Y}), "'day'.*fixed origin"),
        (pd.DataFrame({"day": pd.to_datetime(DAYS[:, 0], utc=True)}), "fixed origin"),
        ([[datetime.date(2020, 1, day)] for day in range(1, 7)], "fixed origin"),
        (np.ma.masked_equal(X, 3), "masked"),
        (2**60 + np.arange(6)[:, None], "Subtract"),
    ]:
        with pytest.raises(InputError, match=remedy):
            ENTRIES[entry](value)


@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.uint8])
def test_narrow_types_are_widened(dtype, rng):
    pixels = rng.integers(256, size=(3, 50))
    for kernel in (kernels.Laplace(1000.0), kernels.ReluNTK()):
        for array in (np.asarray, jnp.asarray):
            assert_allclose(kernel(array(pixels, dtype)), kernel(pixels), rtol=1e-5)
    spiky = activations.spiky_relu()
    assert_allclose(spiky(pixels.astype(dtype)), spiky(pixels), atol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        estimators.KernelRidgeRegressor(),
        estimators.KernelFlowRegressor(t="validation"),
        estimators.MinNormRegressor(kernels.Matern(3.0)),
        estimators.SpikySmoothRegressor(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
@settings(max_examples=6)
@given(seed=st.integers(0, 2**16), dimension=st.sampled_from([1, 3]))
@pytest.mark.slow
def test_order_repeats_dtype_and_later_changes_leave_a_fit_alone(estimator, seed, dimension):
    rng = np.random.default_rng(seed)
    x = rng.permutation(90)[: 30 * dimension].reshape(30, dimension) / 16  # exact in float16
    y, new = np.round(16 * (np.sin(x[:, 0]) + rng.normal(size=30))) / 16, x[:9] + 0.02
    model = clone(estimator).fit(given_x := x.copy(), given_y := y.copy())
    expected, along = model.predict(new), getattr(model, "predict_path", model.predict)
    before, order = along(new), rng.permutation(30)
    given_x *= 0.5
    given_y += 3
    assert_array_equal(along(new), before)
    for same in (
        (x[order], y[order]),
        (np.r_[x, x], np.r_[y, y]),
        (x.astype(np.float16), y.astype(np.float16)),
    ):
        assert_allclose(clone(estimator).fit(*same).predict(new), expected, atol=1e-6)


def test_kernels_fits_networks_and_results_keep_their_own_arrays():
    class Weighted(kernels.Kernel):
        weights: np.ndarray

        def evaluate(self, x1, x2):
            return x1 * self.weights[None] @ x2.T

    given, x = np.ones(1), X / 6
    series, fit = kernels.DotProduct(given), regression.ridge(Weighted(given), X, Y, 1.0)
    result = runs.Result(runs.Config(), {"a": given})
    network = estimators.WideNetworkRegressor(8, stop=None, t=0.02).fit(x, Y)

    def outputs():
        return [series(X), fit(X), result["a"].copy(), network.infinite_width().predict(X)]

    before = outputs()
    given *= 2
    x *= 2
    jax.tree.map(assert_array_equal, outputs(), before)


def test_numpys_scalars_and_arrays_serve_as_settings(tmp_path):
    result = runs.run("haas.fig2", out=tmp_path, rho=np.float32(0.5), seed=np.int64(3))
    assert runs.load("haas.fig2", tmp_path) == result
    assert (type(result.config.rho), type(result.config.seed)) == (float, int)
    config = fig1.Config(widths=np.array([10, 20]))
    assert config.widths == (10, 20)
    assert hash(networks.RKC(np.array(0.5))) == hash(networks.RKC(0.5))
    with pytest.raises(InputError, match="cannot be stored"):
        config.changed(noise=1j)


def test_training_that_went_wrong_says_so():
    x, network = np.linspace(0, 1, 8), networks.MirroredNetwork(200)
    with pytest.raises(DivergenceError, match="Lower the learning rate"):
        networks.train_sgd(network, x, np.sin(6 * x), 3, 3.0)
    for y in (1e-8 * np.sin(6 * x), 1e6 + np.sin(6 * x)):
        with pytest.raises(AccuracyWarning, match="scale y"):
            networks.train_flow(network, x, y, 1.0)
