"""The empirical NTK from a program's products, and what its tiles cost."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from repro import kernels, networks, regression
from repro.networks._model import Model
from repro.networks._tangent import kernel as tangent
from repro.networks._tangent.features import layout


def by_jacobians(apply, params, x):
    jacobians = jax.tree.leaves(jax.jit(jax.jacrev(apply))(params, x))
    flat = np.concatenate([each.reshape(*each.shape[:2], -1) for each in jacobians], 2)
    return np.einsum("ikp,jlp->ijkl", flat, flat)


PROGRAMS = {  # of two matrices (4, 4), with the places of those that need no Jacobian
    "scaled": (lambda a, b, x: jnp.tanh(x @ (a / jnp.sqrt(4))) @ (3 * b.T), {0, 1}),
    "on the left": (lambda a, b, x: (b @ jnp.tanh(a @ x.T)).T, {0, 1}),
    "einsum": (
        lambda a, b, x: jnp.einsum("nij,kji->nk", (x @ a).reshape(-1, 2, 2), b.reshape(4, 2, 2)),
        {0, 1},
    ),
    "used twice": (lambda a, b, x: jnp.tanh(jnp.tanh(x @ a) @ a) @ b, {0, 1}),
    "nested": (jax.jit(jax.checkpoint(lambda a, b, x: jnp.sin(x @ a) @ b)), {0, 1}),
    "tied and transposed": (lambda a, b, x: jnp.tanh(jnp.tanh(x @ a) @ a.T) @ b, {1}),
    "normalised": (lambda a, b, x: jnp.tanh(x @ (a / jnp.linalg.norm(a))) @ b, {1}),
    "masked": (lambda a, b, x: jnp.tanh(x @ (a * np.eye(4))) @ b, {1}),
    "frozen": (lambda a, b, x: jnp.tanh(x @ jax.lax.stop_gradient(a)) @ b, {1}),
    "of two weights": (lambda a, b, x: x @ (a @ b), {1}),
    "scaled by a weight": (lambda a, b, x: x @ (a * b[0, 0]), {0}),
    "in a loop": (
        lambda a, b, x: jax.lax.fori_loop(0, 2, lambda _, h: jnp.tanh(h @ a), x) @ b,
        {1},
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_any_use_of_a_weight_gives_the_kernel_of_its_jacobians(name, rng):
    function, shortened = PROGRAMS[name]
    params, x = list(rng.normal(size=(2, 4, 4)).astype("f")), rng.normal(size=(3, 4)).astype("f")
    pair = (lambda key, x: params), (lambda params, x: function(*params, x))
    expected = by_jacobians(pair[1], params, x)
    assert_allclose(networks.empirical_ntk(pair, params, x), expected, 1e-4, 1e-4)
    assert set(layout(Model.of(pair, (4,))).results) == shortened


@settings(max_examples=8)
@given(st.integers(0, 2**16), st.integers(1, 2), st.booleans(), st.sampled_from([2, 40]))
@pytest.mark.compiler
def test_any_convolution_gives_the_kernel_of_its_jacobians(seed, dimensions, is_first, channels):
    rng = np.random.default_rng(seed)
    taps, strides, inner, outer = rng.integers(1, 4, (4, dimensions)).tolist()
    pixels, padding = "HW"[:dimensions], rng.integers(0, 3, (dimensions, 2)).tolist()
    layouts = (
        (f"NC{pixels}", f"OI{pixels}", f"N{pixels}C")
        if is_first
        else (f"N{pixels}C", f"{pixels}IO", f"NC{pixels}")
    )
    x = rng.normal(
        size=(2, channels, *[7] * dimensions) if is_first else (2, *[7] * dimensions, channels)
    )
    filters = rng.normal(
        0, 0.1, (channels, channels, *taps) if is_first else (*taps, channels, channels)
    )

    def apply(filters, x):
        z = jax.lax.conv_general_dilated(x, filters, strides, padding, inner, outer, layouts)
        flat = jnp.sin(z).reshape(len(x), -1)
        return flat @ np.cos(np.arange(2 * flat.shape[1])).reshape(-1, 2) / flat.shape[1] ** 0.5

    x, filters = x.astype("f"), filters.astype("f")
    pair, expected = ((lambda key, x: filters), apply), by_jacobians(apply, filters, x)
    assert_allclose(networks.empirical_ntk(pair, filters, x), expected, atol=1e-4 * expected.max())
    assert list(layout(Model.of(pair, x.shape[1:])).results) == [0]


class Cnn(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(
            nn.tanh(nn.Conv(16, (3, 3))(nn.tanh(nn.Conv(16, (3, 3))(x)))).mean((1, 2))
        )


@pytest.fixture
def images(rng):
    x = rng.normal(size=(45, 6, 6, 1))
    return networks.TangentKernel(Cnn(), networks.initial_variables(Cnn(), x)), x, x[:, 2, 2, 0]


@pytest.fixture
def seen(monkeypatch):
    """The rows and the type of each block that goes through the network."""
    blocks, features = [], tangent.features

    def counted(model, variables, x):
        blocks.append((len(x), x.dtype.name))
        return features(model, variables, x)

    monkeypatch.setattr(tangent, "features", counted)
    return blocks


@pytest.mark.parametrize("most", [1_000, 16])
def test_a_costly_kernel_sees_each_row_about_once(images, seen, monkeypatch, most):
    kernel, x, y = images
    monkeypatch.setattr(networks.TangentKernel, "most_rows", lambda *_: most)
    fit = regression.ridge(kernel, x, y, 0.1)
    assert 45 <= sum(rows for rows, _ in seen) < 1.3 * 45
    seen.clear()
    fit(x[:2])
    assert 47 <= sum(rows for rows, _ in seen) < 1.2 * 47


@pytest.mark.parametrize(
    ("ridge", "dtype"), [(0.1, "float32"), (1e-9, "float64"), (0.0, "float64")]
)
@pytest.mark.filterwarnings("ignore::repro.errors.AccuracyWarning")
def test_float32_serves_only_where_the_ridge_bears_it(images, seen, ridge, dtype):
    kernel, x, y = images
    x[1] = x[0] + 1e-3  # which only a tiny ridge tries to tell apart
    fit = regression.ridge(kernel, x[:40], y[:40], ridge)
    seen.clear()
    predicted = fit(x)
    assert {name for _, name in seen} == {dtype}
    assert_allclose(fit.kernel(fit.points[:2]), kernel(fit.points[:2].reshape(2, 6, 6, 1)), 1e-12)
    gram = kernel(x, x[:40])
    exact = gram @ np.linalg.solve(gram[:40] + ridge * np.eye(40), y[:40])
    assert_allclose(predicted, exact, atol=1e-4)


def test_a_ridge_is_chosen_alike_in_either_precision(images):
    kernel, x, y = images
    double = networks.TangentKernel(Cnn(), jax.tree.map(np.float64, kernel.variables))
    rounded, exact = (
        regression.choose("alpha", 2 * k, x, y + x[:, 0, 0, 0], candidates=[0.01, 1, 100])
        for k in (kernel, double)
    )
    assert_allclose(rounded.errors, exact.errors, rtol=1e-3)


@pytest.mark.parametrize("rows", [(1, 700), (513, 129), (1_030, None)])
@pytest.mark.compiler
def test_the_tiles_cover_a_matrix_under_the_compilers_real_settings(rows, rng, optimised):
    from scipy.spatial.distance import cdist

    from repro.regression import _gram

    x1, x2 = (n and rng.normal(size=(n, 20)) for n in rows)
    if x2 is None:
        found = np.triu(_gram.upper_gram(kernels.Laplace(5.0), x1, np.ones(len(x1))))
        assert_allclose(found, np.triu(np.exp(-cdist(x1, x1) / 5)), atol=1e-12)
    else:
        assert_allclose(
            _gram.cross_gram(kernels.Laplace(5.0), x1, x2), np.exp(-cdist(x1, x2) / 5), atol=1e-12
        )


def test_an_option_that_xla_rejects_is_skipped(monkeypatch):
    from repro._core import xla

    monkeypatch.setitem(xla._ON_ONE_CORE, "xla_cpu_option_of_an_earlier_release", True)
    assert xla.on_one_core(jnp.square)(3.0) == 9


@pytest.mark.compiler
def test_a_tiny_checkpointed_scan_in_a_subclass_trains(rng, optimised):
    class Scanned(networks.MirroredNetwork):
        def preactivations(self, params, x):
            step = jax.checkpoint(lambda scale, _: (jnp.sin(scale), None))
            scale = jax.lax.scan(step, 1 + params["params"]["b"][0], length=3)[0]
            return scale * super().preactivations(params, x)

    x = rng.normal(size=(8, 2))
    history = networks.train_sgd(Scanned(256), x, x[:, 0], [3], 0.1)
    assert history.loss[-1] < history.loss[0]
