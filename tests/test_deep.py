"""Deep networks, their limits, the empirical NTK of any module, and the spike head."""

import pickle
from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal

from repro import activations, kernels, networks, regression
from repro.errors import InputError, TooLargeError
from repro.networks import MLP, ConvNet, Mirrored, ResNet, Spiked, TangentKernel, empirical_ntk
from repro.networks._model import Model
from repro.networks._tangent import features


@partial(jax.jit, static_argnums=0)
def drawn(module, x, seed=0):
    return module.init(jax.random.key(seed), x)


def by_jacobians(module, variables, x1, x2):
    weights, unravel = ravel_pytree(variables["params"])
    jacobian = jax.jit(jax.jacrev(lambda w, x: module.apply(variables | {"params": unravel(w)}, x)))
    return np.einsum("ikp,jlp->ijkl", jacobian(weights, x1), jacobian(weights, x2))


class Tangled(nn.Module):
    """Dense layers that are called twice, along an axis, tied, lifted, and under a bare vmap."""

    def setup(self):
        self.twice, self.along, self.tied, self.mapped = (nn.Dense(8) for _ in range(4))
        self.lifted, self.norm, self.last = nn.remat(nn.Dense)(8), nn.LayerNorm(), nn.Dense(2)

    def __call__(self, x):
        h = jnp.tanh(self.along(x)).sum(1)
        h = self.twice(jnp.tanh(self.twice(h)))
        h = jnp.tanh(self.tied(h)) @ self.tied.variables["params"]["kernel"].T
        h = self.mapped(h) + jax.vmap(self.mapped)(jnp.sin(h))
        return self.last(self.norm(self.lifted(h)))


def test_shared_and_repeated_layers_match_the_jacobians_in_any_blocks(rng, monkeypatch):
    x1, x2 = rng.normal(size=(2, 5, 2, 8)).astype(np.float32)
    variables, model = drawn(Tangled(), x1), Model.of(Tangled(), (2, 8))
    expected = by_jacobians(Tangled(), variables, x1, np.r_[x1, x2])
    tolerance = {"atol": 1e-5 * np.abs(expected).max()}
    layout = features.layout(model)
    assert {1, 2} <= {uses for uses, _ in layout.results.values()}
    monkeypatch.setattr("repro.networks._tangent.kernel.layout", lambda _: layout._replace(rows=3))
    assert_allclose(empirical_ntk(Tangled(), variables, x1), expected[:, :5], **tolerance)
    assert_allclose(empirical_ntk(Tangled(), variables, x1, x2), expected[:, 5:], **tolerance)
    averaged = np.trace(expected[:, 5:], axis1=2, axis2=3) / 2
    assert_allclose(TangentKernel(Tangled(), variables)(x1, x2), averaged, **tolerance)


def test_mirroring_gives_zero_and_keeps_the_kernel(rng):
    x, module = rng.normal(size=(4, 3)), nn.Sequential((nn.Dense(9), jnp.tanh, nn.Dense(1)))
    variables = drawn(Mirrored(module), x)
    assert_array_equal(Mirrored(module).apply(variables, x), 0)
    expected = by_jacobians(module, drawn(module, x), x, x)[..., 0, 0]
    assert_allclose(empirical_ntk(Mirrored(module), variables, x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (MLP, (3,)),
        (lambda width: MLP(width, 2, 1, activations.spiky_relu(0.3)), (3,)),
        (lambda width: ResNet(width, 3), (3,)),
        (lambda width: ConvNet(width // 4), (4, 4, 2)),
    ],
    ids=["MLP", "spiky", "ResNet", "ConvNet"],
)
@pytest.mark.slow
def test_the_empirical_kernel_tends_to_the_limit(rng, make, shape):
    x = rng.normal(size=(4, *shape)).astype(np.float32) / 2
    limit, errors = make(4).limit_ntk()(x), []
    for network in map(make, (16, 512)):
        found = np.array([empirical_ntk(network, drawn(network, x, seed), x) for seed in range(24)])
        errors.append(np.sqrt(np.mean((found / limit[None] - 1) ** 2)))
    assert errors[1] < errors[0] / 3  # the central limit theorem gives √32
    assert_allclose(found.mean(0), limit, rtol=0.1)
    assert pickle.loads(pickle.dumps(network)) == network


@pytest.mark.filterwarnings("ignore:`FanIn`")
@pytest.mark.parametrize(("activation", "theirs"), [(jax.nn.relu, "Relu"), (jax.lax.erf, "Erf")])
def test_the_residual_limit_matches_neural_tangents(x64, stax, rng, activation, theirs):
    (x1, x2), nonlinearity = rng.normal(size=(2, 4, 3)) / 3, getattr(stax, theirs)()
    branch = stax.serial(nonlinearity, stax.Dense(1, (2 / 3) ** 0.5, 3**-0.5))
    block = stax.serial(stax.FanOut(2), stax.parallel(branch, stax.Identity()), stax.FanInSum())
    layers = stax.Dense(1, 3**0.5, 1), *[block] * 3, nonlinearity, stax.Dense(1, 2**0.5, 1)
    expected = jax.jit(stax.serial(*layers)[2], static_argnums=2)(x1, x2, "ntk")
    assert_allclose(ResNet(1, 3, 1, activation).limit_ntk()(x1, x2), expected, rtol=1e-8)


@pytest.mark.slow
def test_the_deep_spiky_kernel_matches_its_series_and_relu(rng):
    x1, x2 = rng.normal(size=(2, 4, 5)) / 2
    series = kernels.ActivationNTK(activations.spiky_relu(1.0, 0.7), depth=2)
    assert_allclose(kernels.SpikyReluNTK(1.0, 0.7, "lai", 2)(x1, x2), series(x1, x2), rtol=1e-4)
    assert_allclose(kernels.SpikyReluNTK(1.0, 0.0, "lai", 2)(x1, x2), kernels.ReluNTK(2)(x1, x2))


@pytest.mark.slow
def test_images_go_through_a_pooled_kernel_and_the_solvers(x64, stax, rng, optimised):
    images, y = rng.normal(size=(40, 8, 8, 1)), rng.normal(size=30)
    layers = stax.Conv(1, (3, 3), padding="SAME"), stax.Relu(), stax.GlobalAvgPool(), stax.Dense(1)
    smooth = kernels.StaxKernel(stax.serial(*layers)[2])
    gram = np.asarray(jax.jit(smooth.kernel_fn, static_argnums=2)(images, None, "ntk"))
    assert smooth.most_rows((8, 8, 1)) < 30
    assert_allclose(smooth(images), gram, rtol=1e-6)
    fit = regression.interpolate(kernels.SpikySmooth(smooth, kernels.Laplace(1e-3)), images[:30], y)
    expected = gram[30:, :30] @ np.linalg.solve(gram[:30, :30] + np.eye(30), y)
    assert_allclose([fit(images[30:]), fit.signal(images[30:])], [expected] * 2, atol=1e-6)
    with pytest.raises(InputError, match=r"shape \(8, 8, 1\)"):
        fit(images[:, :4])


@pytest.mark.slow
def test_a_linear_model_with_a_head_is_ridge_regression_that_interpolates(rng):
    x, new, y = *rng.normal(size=(2, 12, 2)), rng.normal(size=12)
    linear = nn.Dense(1, use_bias=False, kernel_init=nn.initializers.zeros)
    ridge = new @ np.linalg.solve(x.T @ x + 3 * np.eye(2), x.T @ y)
    for head, tolerance in ({"points": x[::-1]}, 1e-4), ({"width": 20_000}, 0.03):
        spiked = Spiked(linear, 3.0, **head)
        history = networks.train_flow(spiked, x, y, [100.0])
        signal, spikes = spiked.signal_and_spikes(history.params, new)
        assert_allclose(history(x)[:, 0], y, atol=1e-4)
        assert_allclose(signal[:, 0], ridge, atol=tolerance)
        assert_allclose(spikes, 0, atol=2 * tolerance)
        assert_array_equal(pickle.loads(pickle.dumps(history))(x), history(x))


def test_bad_input_is_refused_with_a_remedy():
    x = np.ones((3, 2, 2))
    variables = drawn(nn.Dense(2), x)
    for call, error, remedy in [
        (lambda: empirical_ntk(nn.Dense(2), variables, x), InputError, "flatten"),
        (lambda: drawn(Mirrored(nn.Dense(2)), x), InputError, "flatten"),
        (lambda: empirical_ntk(nn.Dense(3), variables, x[0]), InputError, "should have shape"),
        (lambda: TangentKernel(nn.Dense(3), variables)(x[0]), InputError, "should have shape"),
        (
            lambda: empirical_ntk(nn.Dense(2), variables, np.ones((10**6, 2))),
            TooLargeError,
            "fewer",
        ),
        (lambda: Mirrored(nn.Dense), InputError, "linen module"),
        (lambda: Spiked(nn.Dense(1)), InputError, "points=x"),
        (lambda: networks.Lazy(nn.Dense(1), 0), InputError, "positive"),
        (lambda: networks.train_flow(ConvNet(2), x, [1, 2, 3], 1.0), InputError, "channels"),
    ]:
        with pytest.raises(error, match=remedy):
            call()
