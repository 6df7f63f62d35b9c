"""The ReLU network on the line equals the plain one, and `Lazy` turns it into its kernel."""

from functools import partial
from unittest.mock import patch

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from repro import networks, regression
from repro.errors import AccuracyWarning
from repro.networks import Lazy, MirroredNetwork
from repro.networks._models import line, two_layer
from repro.networks._plan import Plan


def plain_relu(z):
    return jax.nn.relu(z)


@partial(jax.jit, static_argnums=0)
def derivatives(network, variables, x):
    gradient = jax.grad(lambda v, x: jnp.sin(network.apply(v, x)).sum(), (0, 1))
    curvature = jax.jvp(lambda v: gradient(v, x), (variables,), (variables,))
    return network.apply(variables, x), curvature, network.empirical_ntk(variables, x, x[:3])


# Small dyadic numbers make ties of all kinds: equal points, points on kinks, and weights of 0.
DYADIC = st.integers(-8, 8).map(lambda k: k / 4)


# Three points take the plain way, a few more are compared with each kink, and many are searched.
@pytest.mark.parametrize(("points", "outputs"), [(3, 1), (5, 2), (12, 1), (33, 1), (33, 2)])
@given(arrays(float, (3, 12), elements=DYADIC), st.data())
@pytest.mark.compiler
def test_values_and_derivatives_equal_the_plain_networks_at_every_tie(points, outputs, own, data):
    (w, b, a), x = own, data.draw(arrays(float, points, elements=DYADIC))
    own = {"w": w[None], "b_hidden": b, "a": np.array([a, b][:outputs]), "b": a[:outputs]}
    with jax.enable_x64(True), patch.object(two_layer, "_ACTIVATIONS_FOR_THE_LINE", 0):
        ours, plain = (
            derivatives(MirroredNetwork(12, outputs, activation), {"params": own}, x[:, None])
            for activation in (jax.nn.relu, plain_relu)
        )
    jax.tree.map(partial(assert_allclose, atol=1e-11), ours, plain)


@pytest.mark.parametrize("k", [1, 3, 12, 20])
def test_float32_keeps_its_digits_over_many_neurons_and_crowded_points(rng, k):
    x = np.r_[rng.normal(size=k), 0.3 + 1e-6 * np.arange(k), 50.0].astype(np.float32)[:, None]
    w, b, a = rng.normal(size=(3, 200_000)).astype(np.float32)
    own = {"w": w[None], "b_hidden": b, "a": a[None], "b": np.zeros(1, np.float32)}
    ours = jax.jit(MirroredNetwork(200_000).apply)({"params": own}, x)
    assert_allclose(ours[:, 0], np.maximum(x.astype(float) * w + b, 0) @ a / 1e5**0.5, 1e-5, 1e-5)


@pytest.mark.parametrize("rows", [1, 4])
def test_the_tangent_kernel_takes_the_short_way_from_any_number_of_points(rows):
    x, network = np.linspace(0, 1, 40)[:, None], MirroredNetwork(300)
    variables = jax.eval_shape(network.init, jax.random.key(0), x)
    assert "[40,300]" not in str(jax.make_jaxpr(network.empirical_ntk)(variables, x[:rows], x))


def test_training_takes_the_short_way_and_ends_where_the_plain_way_does():
    x, fast = np.linspace(0, 1, 40), MirroredNetwork(300)
    program = jax.make_jaxpr(fast.apply)(
        jax.eval_shape(fast.init, jax.random.key(0), x[:, None]), x[:, None]
    )
    assert "[40,300]" not in str(program)
    ours, plain = (
        networks.train_flow(
            net, x, np.sin(6 * x), [5.0], integrator=networks.Euler(), dtype="float64"
        )
        for net in (fast, MirroredNetwork(300, activation=plain_relu))
    )
    assert_allclose(ours(2 * x - 0.5), plain(2 * x - 0.5), atol=1e-11)


@pytest.mark.slow
def test_the_dial_leads_from_the_network_to_the_flow_of_its_own_kernel(rng):
    x, y, network = rng.normal(size=(6, 2)), rng.normal(size=6), MirroredNetwork(16, 1, jnp.tanh)
    train = partial(
        networks.train_flow,
        x=x,
        y=y,
        t=[4.0],
        seed=5,
        dtype="float64",
        integrator=networks.RKC(1e-5),
    )
    same, lazy, linear = (train(Lazy(network, alpha)) for alpha in (1, 1e4, np.inf))
    kernel = networks.TangentKernel(network, linear.params["start"])
    flow = regression.gradient_flow(kernel, x, y, 4.0)(-x)
    assert_allclose(linear(-x)[:, 0], flow, atol=1e-5)
    assert_allclose(lazy(-x)[:, 0], flow, atol=1e-3)
    assert_allclose(same(-x), train(network)(-x), atol=1e-9)
    assert np.abs(same(-x)[:, 0] - flow).max() > 0.01
    with pytest.raises(AccuracyWarning, match="float64"):
        networks.train_flow(Lazy(network, 1e6), x, y, 1.0)


class Normalised(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        hidden = nn.BatchNorm(use_running_average=not train)(nn.Dense(4)(x))
        return nn.Dense(1)(jnp.tanh(hidden))


@pytest.mark.parametrize(
    "wrapped",
    [Lazy(Normalised(), np.inf), networks.Mirrored(Lazy(Normalised(), 3.0))],
    ids=["linear", "nested"],
)
@pytest.mark.slow
def test_wrappers_carry_batch_statistics(rng, wrapped):
    x, y = rng.normal(size=(2, 9, 1))
    history = networks.train_flow(wrapped, x, y, [1.0])
    in_training = wrapped.apply(history.params, x, train=True, mutable=True)[0]
    assert_allclose(history(x), in_training, atol=1e-3)
    assert history.loss[-1] < np.mean(y**2) / 2


def test_a_very_wide_network_takes_the_short_way_for_three_points_too(monkeypatch):
    monkeypatch.setattr("repro.networks._models.blocks.layer", None)
    x, network = np.zeros((3, 1)), MirroredNetwork(2**28)
    assert jax.eval_shape(network.init_with_output, jax.random.key(0), x)[0].shape == (3, 1)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(line, "plan", Plan)
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.mark.slow
@pytest.mark.usefixtures("as_on_a_gpu")
def test_the_sorted_sums_of_an_accelerator_are_right_too(rng):
    test_values_and_derivatives_equal_the_plain_networks_at_every_tie(33, 2)
    test_float32_keeps_its_digits_over_many_neurons_and_crowded_points(rng, 20)
    x, network = np.zeros((40, 1)), MirroredNetwork(300)
    assert "scatter" not in str(jax.make_jaxpr(network.init_with_output)(jax.random.key(0), x))
