"""Derivatives of kernels and of the blocked layer, and the flow on the cross-entropy."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.special import softmax

from repro import activations, kernels, networks, regression
from repro.errors import InputError, TooLargeError
from repro.haas import _sphere
from repro.networks._models import blocks

WIDTHS = np.array([0.7, 1.3, 2.1])
KERNELS = [
    *(kind(b) for kind in (kernels.Laplace, kernels.Gaussian) for b in (1.3, WIDTHS)),
    *(kernels.Matern(b, nu) for b in (1.3, WIDTHS) for nu in (0.5, 1.5, 2.5, np.inf)),
    kernels.ReluNTK(2, 0.7),
    kernels.ReluNNGP(2, 0.7),
    kernels.SineNTK(2.0),
    kernels.SpikyReluNTK(2.0, 0.5),
    kernels.DotProduct([1.0, 0.5, 0.2]),
    kernels.SpikySmooth(kernels.ReluNTK(), kernels.Laplace(WIDTHS), 0.4),
    2.0 * kernels.Laplace(WIDTHS) * kernels.Gaussian(1.5) + kernels.Matern(0.8),
    kernels.ReluNTK().stretched(WIDTHS),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
@pytest.mark.compiler
def test_every_kernels_gradient_in_every_parameter_is_that_of_finite_differences(kernel, x64):
    start, unravel = ravel_pytree(kernel)
    total = jax.jit(lambda p, x, weights: (weights * unravel(p)(x)).sum())
    gradient = jax.jit(jax.grad(total))

    @settings(max_examples=5)
    @given(st.integers(0, 2**31))
    def check(seed):
        rng = np.random.default_rng(seed)
        x, weights = rng.normal(size=(5, 3))[[0, 1, 2, 3, 4, 0]], rng.normal(size=(6, 6))
        x[1, 0] = x[2, 0]  # a repeated row and a shared coordinate are where cusps lie
        at = start * rng.uniform(0.5, 2, len(start))
        differences = [
            (total(at + h, x, weights) - total(at - h, x, weights)) / 2e-6
            for h in 1e-6 * np.eye(len(at))
        ]
        assert_allclose(gradient(at, x, weights), differences, rtol=1e-5, atol=1e-6)

    check()


@pytest.mark.parametrize(
    ("activation", "rows", "height"),
    [(jax.nn.relu, 100, 100), (activations.spiky_relu(0.01), 100, 34)],
    ids=["whole rows", "rows in parts"],
)
@pytest.mark.compiler
def test_the_layer_in_blocks_has_the_plain_layers_values_and_derivatives(
    activation, rows, height, rng, x64, monkeypatch
):
    monkeypatch.setattr(blocks, "_block_shape", lambda *_: (height, 640))
    network = networks.MirroredNetwork(3_002, 2, activation, "haas")
    x = rng.normal(size=(rows, 3))
    start = jax.tree.map(lambda a: rng.normal(size=a.shape), network.init(jax.random.key(0), x[:1]))
    assert blocks.pays(rows, 3_002)

    def plain(variables, x):
        own = variables["params"]
        hidden = activation((2 / 3) ** 0.5 * x @ own["w"] + own["b_hidden"][None])
        return (2 / 3_002) ** 0.5 * hidden @ own["a"].T + own["b"][None]

    def derivatives(apply):
        gradient = jax.grad(lambda v, x: jnp.sin(apply(v, x)).sum(), (0, 1))
        return ravel_pytree((apply(start, x), jax.jvp(gradient, (start, x), (start, x))))[0]

    assert_allclose(
        *(jax.jit(derivatives, static_argnums=0)(f) for f in (network.apply, plain)), atol=1e-8
    )


@pytest.mark.parametrize(("rows", "outputs"), [(1_024, 1), (1_024, 8), (20_000, 8)])
def test_the_gradient_never_holds_all_activations(rows, outputs):
    network, x = networks.MirroredNetwork(2**26 // rows // 2 * 2, outputs), jnp.ones((rows, 5))
    variables = jax.eval_shape(network.init, jax.random.key(0), x)
    compiled = (
        jax.jit(jax.grad(lambda v: (network.apply(v, x) ** 2).sum())).lower(variables).compile()
    )
    assert compiled.memory_analysis().temp_size_in_bytes < 2**26 * 4 / 20


@pytest.mark.slow
def test_momentum_ends_where_the_flow_of_a_wide_spiky_network_does():
    config = _sphere.Config(test_size=50)
    sample, network = _sphere._sample(config, 8, 0), _sphere._network(8_192, 0.01, 1.0)
    (quick,) = _sphere._trained(config, network, [sample])
    flow = networks.train_flow(network, sample.x, sample.y, [100.0], seed=sample.seed)
    assert_allclose(quick(sample.test), flow(sample.test), atol=0.01)


@pytest.mark.parametrize("outputs", [1, 3])
def test_the_cross_entropy_flow_is_that_of_a_linearised_network(outputs, rng):
    x, new, times = rng.normal(size=(12, 2)), rng.normal(size=(5, 2)), [0.0, 3.0, 300.0]
    y = np.eye(max(outputs, 2))[rng.integers(max(outputs, 2), size=12)][:, :outputs]
    # Fixed features under a linear layer that starts at 0 have the same kernel for every output.
    features = np.c_[np.ones(17), np.r_[x, new]] * [1, 0.5**0.5, 0.5**0.5]
    layer = networks.Mirrored(nn.Dense(outputs, use_bias=False))
    history = networks.train_flow(
        networks.Lazy(layer, np.inf),
        features[:12],
        y,
        times,
        loss="cross_entropy",
        probe=features[12:],
        dtype="float64",
        integrator=networks.RKC(1e-4),
    )
    fit = regression.gradient_flow(kernels.DotProduct([1, 0.5]), x, y, times, loss="cross_entropy")
    assert_allclose(fit(new), history.probe, atol=2e-3)


def test_the_cross_entropy_flow_takes_ties_weights_and_times_in_any_order(rng):
    x = rng.normal(size=(5, 2))[[0, 1, 2, 3, 4, 0]]
    y = np.eye(3)[[0, 1, 2, 0, 1, 2]]
    weights = rng.uniform(1, 3, 6)
    gram = np.asarray(kernels.ReluNTK()(x)) * weights / weights.sum()

    def velocity(_, f):
        return (gram @ (y - softmax(f.reshape(6, 3), axis=1))).ravel()

    early, late = solve_ivp(
        velocity, (0, 500), np.zeros(18), "DOP853", [2, 500], rtol=1e-10, atol=1e-12
    ).y.T
    fit = regression.gradient_flow(
        kernels.ReluNTK(), x, y, [500, 2], weights=weights, loss="cross_entropy"
    )
    assert_allclose(fit(x).reshape(2, -1), [late, early], atol=1e-5)
    for targets, t, said in (
        (y, np.inf, "finite t"),
        (2 * y, 1, r"in \[0, 1\]"),
        (1 - y, 1, "sum to 1"),
    ):
        with pytest.raises(InputError, match=said):
            regression.gradient_flow(kernels.ReluNTK(), x, targets, t, loss="cross_entropy")
    with pytest.raises(TooLargeError, match="8,000"):
        regression.gradient_flow(
            kernels.ReluNTK(), np.arange(9e3), np.ones(9_000), 1, loss="cross_entropy"
        )
