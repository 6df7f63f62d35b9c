import pickle

import jax
import jax.numpy as jnp
import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_diabetes, load_iris, make_friedman1
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from repro import activations
from repro.errors import AccuracyWarning, InputError, RepeatedInputWarning
from repro.estimators import (
    KernelClassifier,
    KernelFlowRegressor,
    KernelRidgeRegressor,
    MinNormRegressor,
    SpikyNetworkClassifier,
    SpikyNetworkRegressor,
    SpikySmoothRegressor,
    WideNetworkClassifier,
    WideNetworkRegressor,
)
from repro.kernels import Laplace, ReluNTK, SpikySmooth

KERNEL_ESTIMATORS = [
    KernelFlowRegressor(),
    KernelRidgeRegressor(),
    MinNormRegressor(),
    SpikySmoothRegressor(),
]
NETWORKS = [WideNetworkRegressor(64, stop=None, t=5.0), WideNetworkClassifier(64, stop=None, t=5.0)]
SPIKY = [
    make(rho=1.0, epochs=3, learning_rate=0.02)
    for make in (SpikyNetworkRegressor, SpikyNetworkClassifier)
]
X, Y = make_friedman1(80, 5, noise=1.0, random_state=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *KERNEL_ESTIMATORS,
        *(pytest.param(e, marks=pytest.mark.slow) for e in [KernelClassifier(), *NETWORKS, *SPIKY]),
    ],
    ids=lambda e: type(e).__name__,
)
def test_scikit_learns_checks_pass_with_no_exception(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert len(outcomes) > 40
    assert [(o["check_name"], o["exception"]) for o in outcomes if o["status"] == "failed"] == []


def test_kernel_parameters_are_searchable_in_a_pipeline():
    pipeline = make_pipeline(
        StandardScaler(), MinNormRegressor(SpikySmooth(Laplace(1.0), Laplace(0.01)))
    )
    grid = {
        "minnormregressor__kernel__smooth__bandwidth": [0.3, 10.0],
        "minnormregressor__kernel__rho": [0.01],
    }
    search = GridSearchCV(pipeline, grid, cv=3).fit(X, Y)
    assert search.best_estimator_[-1].kernel == SpikySmooth(Laplace(10.0), Laplace(0.01), 0.01)
    assert pipeline[-1].kernel.rho == 1
    assert cross_val_score(search.best_estimator_, X, Y, cv=3).mean() > 0.6
    with pytest.raises(InputError, match="kernel__depth"):
        MinNormRegressor().set_params(kernel__bandwidth=1)


@pytest.mark.parametrize("estimator", KERNEL_ESTIMATORS, ids=lambda e: type(e).__name__)
def test_input_types_outputs_chunks_and_storage(estimator, tmp_path):
    x, y = (10 * X).astype(int), np.c_[Y, -Y]
    model = clone(estimator).fit(x.astype(float), y)
    expected = model.predict(x + 1)
    for convert in (np.ndarray.tolist, np.asarray, np.float32, pd.DataFrame):
        assert_allclose(clone(estimator).fit(convert(x), y).predict(convert(x + 1)), expected)
    assert_allclose(model.predict(np.tile(x + 1, (20, 1))), np.tile(expected, (20, 1)))
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model").predict(x + 1), expected)


@pytest.mark.parametrize(
    ("make", "name"), [(KernelFlowRegressor, "t"), (KernelRidgeRegressor, "alpha")]
)
def test_gcv_matches_its_definition_with_repeated_rows(make, name):
    x, y = np.r_[X, X[:5]], np.r_[Y, Y[:5] + 1]
    model = make(candidates=[0.3, 30.0], normalize_x=False, normalize_y=False, **{name: "gcv"}).fit(
        x, y
    )
    values, vectors = np.linalg.eigh(ReluNTK()(x))
    for value, error in zip(model.path_[name], model.path_.error, strict=True):
        fitted = -np.expm1(-value * values / 85) if name == "t" else values / (values + value)
        hat = vectors * fitted @ vectors.T
        assert_allclose(error, np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / 85) ** 2)


@pytest.mark.parametrize("method", ["gcv", "validation"])
@pytest.mark.parametrize(
    ("make", "name"), [(KernelFlowRegressor, "t"), (KernelRidgeRegressor, "alpha")]
)
def test_the_chosen_value_is_nearly_the_best_on_the_path(make, name, method):
    x, y = make_friedman1(2_400, 5, noise=3.0, random_state=1)
    model = make(**{name: method}).fit(x[:400], y[:400])
    path, predicted = model.predict_path(x[400:]), model.predict(x[400:])
    assert_allclose(path[model.path_.error.argmin()], predicted, atol=1e-6)
    assert mean_squared_error(y[400:], predicted) < 1.1 * ((path - y[400:]) ** 2).mean(1).min()


@pytest.mark.parametrize(
    "load",
    [
        lambda: load_diabetes(return_X_y=True),
        lambda: make_friedman1(400, 5, noise=3.0, random_state=2),
    ],
)
def test_spiky_smooth_interpolates_yet_predicts_as_tuned_ridge(load):
    x, y = load()
    x, x_test, y, y_test = train_test_split(scale(x), y, random_state=0)
    spiky = SpikySmoothRegressor().fit(x, y)
    tuned = GridSearchCV(KernelRidgeRegressor(), {"alpha": np.logspace(-2, 3, 11)}).fit(x, y)
    errors = [
        mean_squared_error(y_test, m.predict(x_test))
        for m in (spiky, tuned, MinNormRegressor().fit(x, y))
    ]
    assert errors[0] < 1.05 * errors[1] < errors[2]
    assert_allclose(spiky.predict(x), y, atol=1e-8)
    assert_allclose(spiky.signal(x) + spiky.spikes(x), y, atol=1e-8)


@pytest.mark.parametrize(
    "estimator",
    [KernelRidgeRegressor(alpha=1e-9), MinNormRegressor(), SpikySmoothRegressor(rho=1.0)],
    ids=repr,
)
def test_awkward_tables_are_fitted(estimator, rng):
    for x in (np.c_[X, np.ones(80)], 1e3 * X, X[:1], rng.normal(size=(6, 300))):
        assert_allclose(clone(estimator).fit(x, Y[: len(x)]).predict(x), Y[: len(x)], rtol=1e-5)


def test_awkward_tables_are_explained():
    with pytest.warns(RepeatedInputWarning):
        assert_allclose(
            MinNormRegressor().fit([[0, 1], [0, 1], [1, 1]], [0, 2, 3]).predict([[0, 1]]), 1
        )
    with pytest.warns(UserWarning, match="Widen the bandwidth"):
        MinNormRegressor(Laplace(1.0)).fit(1e4 * X, Y)
    with pytest.warns(AccuracyWarning, match="standardise"):
        MinNormRegressor(normalize_x=False).fit(1e9 + X, Y)
    with pytest.raises(InputError, match="Give it as a number"):
        KernelFlowRegressor().fit(X[:1], Y[:1])
    with pytest.raises(InputError, match="Standardise"):
        WideNetworkRegressor(64, stop=None, normalize_x=False).fit(1e4 * X, Y)


@pytest.mark.slow
def test_the_network_regressor_stops_early_and_is_near_its_limit():
    x, y = make_friedman1(160, 5, noise=6.0, random_state=3)
    x = scale(x)
    model = WideNetworkRegressor(4_000, t=300.0, validation_fraction=0.4).fit(x[:60], y[:60])
    assert model.t_ == model.stopping_time_ == model.history_.times[-1] < 300
    assert_allclose(model.path_.t[model.path_.error.argmin()], model.t_)
    limit = model.infinite_width().predict(x[60:])
    assert_allclose(limit, KernelFlowRegressor(t=model.t_).fit(x[:60], y[:60]).predict(x[60:]))
    assert np.std(model.predict(x[60:]) - limit) < 0.1 * np.std(limit)


@pytest.mark.parametrize("loss", ["cross_entropy", "squared"])
def test_the_classifier_takes_strings_and_is_near_its_limit(loss):
    iris = load_iris()
    x, names = scale(iris.data), iris.target_names[iris.target]
    model = WideNetworkClassifier(4_000, stop="t_label", t=1e4, loss=loss).fit(x[::4], names[::4])
    assert_array_equal(model.predict(x[::4]), names[::4])
    assert model.score(x, names) > 0.9
    ours, limit = model.decision_function(x), model.infinite_width().decision_function(x)
    assert np.std(ours - limit) < 0.1 * np.std(limit)


@pytest.mark.parametrize(
    "activation",
    ["relu", jax.nn.relu, jnp.tanh, activations.spiky_relu()],
    ids=["by name", "relu", "tanh", "spiky"],
)
def test_networks_survive_pickle_and_report_an_unreached_rule(activation):
    with pytest.warns(ConvergenceWarning, match="t_loss was not reached"):
        model = WideNetworkRegressor(8, activation, stop="t_loss", t=0.02).fit(X, Y)
    assert model.stopping_time_ is None
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.predict(X), model.predict(X))
    assert restored.history_.network.limit_ntk() == model.history_.network.limit_ntk()
