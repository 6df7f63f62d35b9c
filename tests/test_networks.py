from functools import partial

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.integrate
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from repro import activations, data, networks, regression
from repro.errors import DivergenceError, InputError, TooLargeError
from repro.networks import (
    RKC,
    Euler,
    MirroredNetwork,
    t_label,
    t_loss,
    t_opt,
    train_flow,
    train_sgd,
)
from repro.networks._models.alexnet import local_response_normalisation, max_pool, standardised_crop
from repro.networks._training.integrator import Point

X, Y = np.arange(4)[:, None] / 3, np.array([0.0, 1.0, 0.0, 1.0])
KEY = jax.random.key(0)


@pytest.mark.parametrize(("scaling", "outputs"), [("lai", 1), ("haas", 3), ("plain", 2)])
def test_it_starts_at_zero_and_its_kernel_matches_autodiff(x64, rng, scaling, outputs):
    network, x = MirroredNetwork(10, outputs, jnp.tanh, scaling), rng.normal(size=(4, 3))
    start = network.init(KEY, x)
    assert np.abs(network.apply(start, x)).max() < 1e-14
    flat, unravel = ravel_pytree(start)
    flat += rng.normal(size=flat.shape)
    jacobian = jax.jit(jax.jacobian(lambda p: network.apply(unravel(p), x)))(flat)
    expected = np.einsum("ikp,jlp->ijkl", jacobian, jacobian).squeeze()
    assert_allclose(network.empirical_ntk(unravel(flat), x, x), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("activation", "scaling"),
    [
        (jax.nn.relu, "lai"),
        (jax.nn.relu, "haas"),
        (activations.spiky_relu(), "haas"),
        (jnp.tanh, "lai"),
    ],
)
def test_the_empirical_kernel_converges_to_the_closed_form(activation, scaling):
    x = np.array([[1, 0, 0], [1, 0.005, 0], [0, 0.5, 0.5], [-1, 0.2, 0], [0, 0, 0.0]])

    def error(width):
        network = MirroredNetwork(width, activation=activation, scaling=scaling)
        kernel = jax.jit(lambda: network.empirical_ntk(network.init(KEY, x), x, x))()
        limit = network.limit_ntk()(x)
        return np.abs(np.asarray(kernel) - limit).max() / limit.max()

    assert error(400_000) < min(error(400) / 5, 0.01)


@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_flow_matches_scipys_solution_of_the_same_equation(x64, loss):
    network, times = MirroredNetwork(8, activation=jnp.tanh), [0.1, 3.0, 100.0]
    flat, unravel = ravel_pytree(network.init(KEY, X))

    def objective(p):
        f = network.apply(unravel(p), X)[:, 0]
        return jnp.mean((f - Y) ** 2 / 2 if loss == "squared" else jnp.logaddexp(0, f) - Y * f)

    gradient = jax.jit(jax.grad(objective))
    exact = scipy.integrate.solve_ivp(
        lambda t, p: -gradient(p), (0, 100), flat, t_eval=times, rtol=1e-9, atol=1e-9
    )
    history = train_flow(network, X, Y, times, loss=loss, dtype="float64")
    assert history.times.tolist() == times
    assert_allclose(history.loss, [objective(p) for p in exact.y.T], rtol=5e-4)
    assert_allclose(ravel_pytree(history.params)[0], exact.y[:, -1], atol=1e-3)


@pytest.mark.parametrize(("integrator", "order"), [(Euler(), 1), (RKC(tolerance=1e9), 2)])
def test_order_of_convergence(x64, integrator, order):
    @jax.jit
    def error(steps):  # θ' = −θ², with a declared curvature that forces several RKC stages
        def step(_, point):
            curvature = 30.0 * steps if order == 2 else 1e-3
            return integrator.step(jnp.square, point._replace(proposal=1.0), curvature, 1 / steps)[
                0
            ]

        start = Point(jnp.ones(1), jnp.ones(1), jnp.array(1.0), jnp.int32(0))
        return jnp.abs(jax.lax.fori_loop(0, steps, step, start).position[0] - 0.5)

    assert_allclose(np.log2(error(32) / error(64)), order, atol=0.05)


@pytest.mark.slow
def test_rkc_and_two_euler_steps_overlay_on_figure_2():
    rkc, euler, finer = (
        train_flow(MirroredNetwork(1_000), X, Y, 2e3, integrator=i)
        for i in (RKC(), Euler(), Euler(0.5))
    )
    for other in (rkc, finer):
        assert_allclose(other.loss, euler.loss, atol=0.01 * euler.loss[0])
        for rule, curve in ((t_loss, "loss"), (t_label, "label_error")):
            times = [rule(run.times, getattr(run, curve)) for run in (other, euler)]
            assert_allclose(*times, rtol=0.07)  # one record apart at most


@pytest.mark.slow
def test_rkc_needs_an_eighth_of_eulers_gradients(rng, optimised):
    """A small Figure 3. The benchmarks compare them at the paper's size."""
    x, y = rng.uniform(size=(30, 3)), np.eye(4)[rng.integers(4, size=30)]
    rkc, euler = (
        train_flow(MirroredNetwork(400, 4), x, y, 2e4, integrator=i) for i in (RKC(), Euler())
    )
    assert_allclose(rkc.loss, euler.loss, atol=0.01 * euler.loss[0])
    assert euler.gradients > 8 * rkc.gradients


def test_rkcs_longest_steps_follow_a_stiff_linear_flow_in_float32(rng):
    rates = np.geomspace(1e-8, 5, 60)
    basis, end = np.linalg.qr(rng.normal(size=(60, 60)))[0], rng.normal(size=60)
    hessian, target = jnp.float32(basis * rates @ basis.T), jnp.float32(basis @ end)

    def gradient_at(position):
        return jnp.matmul(hessian, position - target, precision="highest")

    step, time, longest = jax.jit(partial(RKC().step, gradient_at)), 0.0, 0
    point = RKC().init(gradient_at, jnp.zeros(60))
    while time < 1e6 - 1:
        before, (point, gained) = point.gradients, step(point, 5.0, 1e6 - time)
        time, longest = time + float(gained), max(longest, point.gradients - before)
    assert longest > 700
    assert_allclose(basis.T @ point.position, -np.expm1(-rates * time) * end, atol=0.03)


@pytest.mark.slow
def test_a_wide_network_follows_its_kernels_flow():
    network, times, probe = MirroredNetwork(50_000), [1.0, 30.0], np.linspace(0, 1, 31)
    history = train_flow(network, X, Y, times, probe=probe)
    assert_allclose(
        history.probe[..., 0],
        regression.gradient_flow(network.limit_ntk(), X, Y, times)(probe),
        atol=0.02,
    )
    assert_allclose(history(probe), history.probe[-1], atol=1e-5)


def test_runs_stop_on_their_own_and_a_batch_equals_single_runs():
    network, options = MirroredNetwork(200), {"until_label_error": 0, "overshoot": 2}
    batch = train_flow(network, X, Y, 1e4, seed=[3, 4], **options)
    alone = train_flow(network, X, Y, 1e4, seed=4, **options)
    assert_allclose(batch[1].loss, alone.loss, rtol=1e-4)
    assert batch[0].loss[-1] != batch[1].loss[-1]
    assert 2 <= alone.times[-1] / t_label(alone.times, alone.label_error) < 2.2


def test_divergence_stops_with_a_message():
    with pytest.raises(DivergenceError, match="shorter steps"):
        train_flow(MirroredNetwork(1_000), X, Y, 1e5, integrator=Euler(8))
    with pytest.raises(DivergenceError, match="learning rate"):
        train_sgd(MirroredNetwork(20), X, Y, 200, 50.0)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_sgd_matches_a_loop_written_by_hand(x64, batch_size):
    network, x = MirroredNetwork(6), np.c_[X, X**2]
    p = {name: np.array(value) for name, value in network.init(KEY, x)["params"].items()}
    for epoch in (1, 2, 3):
        order = np.asarray(jax.random.permutation(jax.random.fold_in(KEY, epoch), 4))
        for rows in np.split(order, range(batch_size, 4, batch_size)):
            hidden = np.maximum(x[rows] @ p["w"] + p["b_hidden"], 0) / 3**0.5
            step = 0.1 * (hidden @ p["a"].T + p["b"] - Y[rows, None]) / len(rows)
            back = step * p["a"] * (hidden > 0) / 3**0.5
            moves = {
                "w": x[rows].T @ back,
                "b_hidden": back.sum(0),
                "a": step.T @ hidden,
                "b": step.sum(0),
            }
            p = {name: p[name] - moves[name] for name in p}
    history = train_sgd(network, x, Y, 3, optax.sgd(0.1), batch_size=batch_size, dtype="float64")
    for name, value in p.items():
        assert_allclose(history.params["params"][name], value, atol=1e-13)
    assert_allclose(history.loss[-1], np.mean((history(x)[:, 0] - Y) ** 2) / 2)


@pytest.mark.slow
def test_the_spiky_network_interpolates_and_splits_into_its_parts(optimised):
    x, y = data.haas_points()
    network = MirroredNetwork(20_000, 1, activations.spiky_relu(), "haas")
    history = train_sgd(network, x, y, 2_500, 0.08)
    signal, spikes = network.signal_and_spikes(history.params, x)
    assert_allclose(history(x)[:, 0], y, atol=1e-3)
    assert_allclose(signal + spikes, history(x), atol=1e-4)


def test_stopping_times_and_never_the_last_step_for_not_reached():
    times = [0, 1, 2, 3]
    assert t_opt(times, [0.9, 0.2, 0.2, 0.4]) == 1
    assert t_opt(times, [0.9, 0.5, 0.3, 0.2]) is None
    assert t_label(times, [1, 0, 0.1, 0]) == 1
    assert t_label(times, [1, 0.5, 0.2, 0.1]) is None
    assert t_label(times, [1, 0.5, 0.2, 0.1], tolerance=0.2) == 2
    assert t_loss(times, [2, 1, 0.1, 0.02]) == 3
    assert t_loss(times, [2, 1, 0.1, 0.03]) is None


def test_alexnet_has_the_published_size_and_layers(rng):
    shapes = jax.eval_shape(networks.AlexNet().init, KEY, jnp.zeros((1, 32, 32, 3), jnp.uint8))
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 1_387_786
    x = 30 * rng.normal(size=(2, 6, 6, 12)).astype(np.float32)
    assert_allclose(max_pool(jnp.asarray(x)), nn.max_pool(x, (3, 3), (2, 2), "SAME"))
    near = np.stack([(x[..., max(0, c - 4) : c + 5] ** 2).sum(-1) for c in range(12)], -1)
    with jax.default_matmul_precision("highest"):
        assert_allclose(
            local_response_normalisation(jnp.asarray(x)),
            x / (1 + 0.001 / 9 * near) ** 0.75,
            rtol=1e-5,
        )


def test_alexnet_and_its_gradient_equal_the_plain_flax_network(rng):
    class Plain(nn.Module):
        @nn.compact
        def __call__(self, images):
            x = standardised_crop(images)
            for _ in range(2):
                x = nn.max_pool(nn.relu(nn.Conv(3, (5, 5))(x)), (3, 3), (2, 2), "SAME")
                x = local_response_normalisation(x)
            x = nn.relu(nn.Dense(18)(x.reshape(len(x), -1)))
            x = nn.relu(nn.Dense(9)(x))
            return nn.Dense(10)(x)

    images = rng.integers(256, size=(3, 32, 32, 3), dtype=np.uint8)

    @partial(jax.jit, static_argnums=0)
    def outcome(network):
        moved = jax.tree.map(lambda a: a + 0.02, network.init(KEY, images))  # biases start at 0
        both = jax.value_and_grad(lambda v: jnp.sin(network.apply(v, images)).sum())(moved)
        return ravel_pytree(both)[0]

    assert_allclose(outcome(networks.AlexNet(3)), outcome(Plain()), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: MirroredNetwork(101), "even"),
        (lambda: MirroredNetwork(10, scaling="ntk"), "scaling"),
        (lambda: train_flow(MirroredNetwork(10), X, Y, -1), "t must"),
        (lambda: train_flow(MirroredNetwork(10), X, Y, [2, 1]), "rising"),
        (lambda: train_flow(MirroredNetwork(10), X, Y * np.nan, 1), "y holds NaN"),
        (lambda: train_flow(MirroredNetwork(10, 3), X, Y + 0.5, 1), "3 outputs"),
        (lambda: train_flow(MirroredNetwork(10), X, 2 * Y, 1, loss="cross_entropy"), "one-hot"),
        (lambda: train_flow(MirroredNetwork(10), 1e6 * X, Y, 1), "Standardise"),
        (lambda: train_sgd(MirroredNetwork(10), X, Y, 1, 0.1, seed=-1), "seed"),
        (lambda: t_opt([0, 1], [0.5]), "one test_error for each"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises(InputError, match=named):
        call()


def test_a_network_too_large_is_refused():
    with pytest.raises(TooLargeError, match="GB"):
        train_flow(MirroredNetwork(10**9), np.ones((1_000, 1)), np.ones(1_000), 1)
