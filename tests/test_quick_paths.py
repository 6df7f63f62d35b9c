"""What is computed in a quicker way gives what dense algebra gives."""

import flax.linen as nn
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from repro import networks, regression
from repro._core import exponential
from repro.errors import AccuracyWarning
from repro.kernels import Gaussian, Laplace, ReluNTK, SpikySmooth
from repro.kernels._geometry import angle_between, angle_from_chords, polar
from repro.regression._solvers import dense


@pytest.mark.parametrize(
    ("parameter", "method"), [("alpha", "gcv"), ("t", "gcv"), ("alpha", "split"), ("t", "auto")]
)
def test_a_krylov_basis_chooses_as_well_as_the_eigenvectors(rng, monkeypatch, parameter, method):
    monkeypatch.setattr(
        "repro.regression._solvers.lanczos.Lanczos.cost_of_decomposing", lambda *_: 1
    )
    x = rng.normal(size=(1_200, 4))
    y = np.sin(x[:, 0] * x[:, 1]) + 0.3 * rng.normal(size=1_200)
    options = {
        "split": np.split(np.arange(1_200), [1_000]) if method == "split" else None,
        "method": method.replace("split", "auto"),
        "weights": rng.uniform(1, 2, 1_200),
    }
    with monkeypatch.context() as patch:
        patch.setattr(dense, "Spectrum", None)
        quick = regression.choose(parameter, ReluNTK(), x, y, **options)
    exact = regression.choose(
        parameter, ReluNTK(), x, y, candidates=quick.values, solver="dense", **options
    )
    assert exact.errors[quick.best] < 1.003 * exact.errors.min()
    assert_allclose(quick.errors[quick.best], exact.errors[quick.best], rtol=0.02)


@pytest.mark.parametrize("n", [512, 513, 767])
def test_a_path_of_ridges_needs_no_eigenvectors(rng, monkeypatch, n):
    monkeypatch.setattr("repro._core.devices.float64_is_accelerated", lambda: False)
    monkeypatch.setattr(dense, "Spectrum", None)
    x, y, weights = rng.normal(size=(n, 3)), rng.normal(size=(n, 2)), rng.uniform(1, 3, n)
    alphas, gram = [0.0, 1e-3, 50.0], np.exp(-cdist(x, x))
    fit = regression.ridge(Laplace(1.0), x, y, alphas, weights=weights, solver="dense")
    exact = [gram @ np.linalg.solve(gram + np.diag(alpha / weights), y) for alpha in alphas]
    assert_allclose(fit(x), exact, atol=1e-10)


def test_a_path_of_ridges_that_reaches_a_singular_matrix_is_left_to_the_eigenvectors(rng):
    x, y = rng.uniform(size=(600, 2)), rng.normal(size=600)
    with pytest.warns(AccuracyWarning, match="numerical rank"):
        fit = regression.ridge(Gaussian(1.0), x, y, [0.0, 1.0], solver="dense")
    assert_allclose(fit(x)[1], regression.ridge(Gaussian(1.0), x, y, 1.0)(x), atol=1e-10)


def dense_variance(kernel, x, noise, new):
    cross = kernel(x, new)
    explained = cross * np.linalg.solve(kernel(x) + np.diag(noise), cross)
    return kernel(new).diagonal() - explained.sum(0)


@pytest.mark.parametrize(
    "kernel", [Laplace(0.3), ReluNTK(), SpikySmooth(ReluNTK(), Laplace(0.01), 0.5)], ids=repr
)
@pytest.mark.parametrize("alpha", [0.0, 0.3])
def test_the_variance_on_the_line_needs_no_matrix(rng, monkeypatch, kernel, alpha):
    x, weights = rng.uniform(-1, 1, (40, 1)), rng.uniform(1, 3, 40)
    new = np.r_[rng.uniform(-3, 3, (30, 1)), x[:3], x[:1]]
    fit = regression.ridge(kernel, x, x[:, 0], alpha, weights=weights)
    monkeypatch.setattr(dense.Dense, "variance", None)
    exact = dense_variance(kernel, x, alpha / weights, new)
    assert_allclose(regression.variance(fit, alpha, new), exact, atol=1e-8)


def test_the_variance_is_found_where_the_matrix_has_no_room(rng, monkeypatch):
    x, new = rng.normal(size=(300, 3)), rng.normal(size=(70, 3))
    fit = regression.ridge(Gaussian(3.0), x, x[:, 0], 0.1)
    monkeypatch.setattr(dense.Dense, "cost", lambda *_: np.inf)
    monkeypatch.setattr(dense.Dense, "variance", None)
    exact = dense_variance(Gaussian(3.0), x, np.full(300, 0.1), new)
    assert_allclose(regression.variance(fit, 0.1, new), exact, atol=1e-7)


def test_the_exponential_is_numpys_to_rounding(x64, optimised):
    z = np.r_[0, np.geomspace(1e-20, 707, 10_000)]
    found = jax.jit(exponential._by_polynomial)(-np.r_[z, 800, np.inf, np.nan])
    assert_allclose(found, np.r_[np.exp(-z), 0, 0, np.nan], rtol=5e-16)
    assert found[0] == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.compiler
def test_a_large_gram_matrix_by_threads_equals_scipys(rng, dtype):
    x, other = rng.normal(size=(2, 2_101, 3)).astype(dtype)
    for second in None, other[:2_003]:
        found = Laplace(2.0)(x, second)
        assert found.dtype == dtype
        exact = np.exp(-cdist(x, x if second is None else second) / 2)
        assert_allclose(found, exact, atol=20 * np.finfo(dtype).eps)
    inside = jax.make_jaxpr(lambda: Laplace(2.0)(jax.numpy.asarray(x)))()
    assert all(np.size(constant) < 10**5 for constant in inside.consts)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.compiler
def test_the_angle_is_exact_to_rounding_from_0_to_pi(x64, dtype):
    small = np.geomspace(1e-5, 1, 200)
    exact = np.r_[0, small, np.linspace(1, np.pi - 1, 500), np.pi - small, np.pi]
    chords = (4 * f(exact / 2) ** 2 for f in (np.sin, np.cos))
    found = jax.jit(angle_from_chords)(*(chord.astype(dtype) for chord in chords))
    assert found.radians.dtype == dtype
    assert_allclose(found.radians, exact, rtol=4 * np.finfo(dtype).eps)


def test_the_zero_vector_is_at_a_right_angle_to_others_without_a_bias(x64):
    directions = polar(np.array([[0.0, 0, 0], [3, -1, 0]]))[1]
    found = angle_between(directions, directions).radians
    assert_allclose(found, [[0, np.pi / 2], [np.pi / 2, 0]], atol=1e-15)


class _Recurrent(nn.Module):
    """Large as a whole, but for a tiny loop with a barrier in it."""

    module: nn.Module

    @nn.compact
    def __call__(self, x):
        gain = self.param("gain", nn.initializers.ones, ())
        turn = jax.checkpoint(lambda state, entry: (jax.numpy.tanh(gain * state + entry), None))
        return self.module(x)[:, 0] + jax.lax.scan(turn, x[:, 0], x.T)[0]


@pytest.mark.parametrize(
    ("network", "d"),
    [
        (networks.MirroredNetwork(4), 1),
        (_Recurrent(nn.Dense(1)), 300),
        (_Recurrent(networks.MirroredNetwork(4)), 300),
    ],
)
def test_a_step_with_a_tiny_loop_is_the_step_of_jax(rng, network, d):
    x, y = rng.normal(size=(1, d)).astype(np.float32), np.ones(1, np.float32)
    start = jax.jit(network.init)(jax.random.key(0), x)
    gradient = jax.jit(jax.grad(lambda v: (network.apply(v, x).sum() - 1) ** 2 / 2))(start)
    ours = networks.train_sgd(network, x, y, 1, 0.01, variables=start).params
    jax.tree.map(lambda a, b, g: assert_allclose(a, b - 0.01 * g, atol=1e-6), ours, start, gradient)
