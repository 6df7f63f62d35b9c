import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from repro import activations, data, kernels
from repro._core.sine import sine_of_turns
from repro.activations import from_kernel, gaussian_spike, to_kernel
from repro.errors import AccuracyWarning, InputError
from repro.networks import MirroredNetwork

X = np.array([-4, -2.7, -0.3, 0, 1.1, 3.5, 4])


def exact_series(gammas, kind, pattern):
    """By the integer recurrence of He_i, with exact factorials."""
    with mp.workdps(60):
        totals, rates = [], [2 / mp.mpf(gamma) for gamma in gammas]
        weights = [
            mp.sqrt(mp.fsum(mp.exp(-r) * r**i for r in rates) / (i + 1 if kind == "ntk" else 1))
            / mp.factorial(i)
            for i in range(int(3 * max(rates)) + 100)
        ]
        for x in X:
            before, current, total = 0, mp.mpf(1), 0
            for i, weight in enumerate(weights):
                total += pattern[i % len(pattern)] * weight * current
                before, current = current, float(x) * current - i * before
            totals.append(float(total))
    return totals


@pytest.mark.parametrize("kind", ["ntk", "nngp"])
@pytest.mark.parametrize("gamma", [1, 0.2, 0.05, 0.005])
def test_series_match_mpmath(gamma, kind):
    for signs, pattern in (("+++", [1]), ("++--", [1, 1, -1, -1])):
        assert_allclose(
            gaussian_spike(gamma, kind, signs)(X), exact_series([gamma], kind, pattern), 0, 1e-10
        )
        spiky = activations.spiky_smooth(gamma, kind=kind, signs=signs)
        assert_allclose(spiky(X), exact_series([gamma, 1], kind, pattern), 0, 1e-10)


@pytest.mark.parametrize("wide", [True, False])
@pytest.mark.compiler
def test_series_work_under_jit_grad_and_vmap(wide):
    series, frequency = gaussian_spike(0.05, "nngp"), 40**0.5
    with jax.enable_x64(wide):
        x = jnp.asarray(X)
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(series)))(x)
    phase, tolerance = frequency * np.asarray(x, float) + np.pi / 4, 1e-10 if wide else 1e-6
    assert values.dtype == x.dtype
    assert_allclose(values, 2**0.5 * np.sin(phase), atol=tolerance)
    assert_allclose(slopes, 2**0.5 * frequency * np.cos(phase), atol=tolerance)


def test_limits_point_to_the_sine_form(x64):
    with pytest.raises(InputError, match="sine_spike"):
        gaussian_spike(1 / 5000)
    spike = gaussian_spike(0.01)
    for evaluate in (spike, jax.jit(spike), jax.jit(jax.vmap(spike)), jax.vmap(jax.grad(spike))):
        with pytest.warns(AccuracyWarning, match="sine_spike"):
            evaluate(np.array([0.0, 12.0])).block_until_ready()
            jax.effects_barrier()


def test_a_vmapped_series_does_not_grow_with_the_batch():
    slopes = jax.vmap(jax.vmap(jax.grad(gaussian_spike(0.5))))
    few, many = (str(jax.make_jaxpr(slopes)(np.zeros((n, n)))).count("callback[") for n in (2, 9))
    assert few == many > 0


@given(
    b=st.lists(st.floats(0, 2), min_size=6, max_size=6),
    kind=st.sampled_from(["ntk", "nngp"]),
    signs=st.sampled_from(["+++", "++−−", "random", (1, -1, -1, 1, 1, -1)]),
)
def test_kernel_to_activation_and_back(b, kind, signs):
    series = from_kernel(b, kind, signs)
    recovered = to_kernel(lambda z: series(z), kind, terms=8)  # by quadrature, as for any function
    assert_allclose(recovered.coefficients, [*b, 0, 0], atol=1e-12)


def test_relu_has_its_known_coefficients_and_kernel(rng):
    expected = np.array([1, np.sqrt(np.pi / 2), 2**-0.5, 0, -(24**-0.5)]) / np.sqrt(2 * np.pi)
    assert_allclose(activations.hermite_coefficients(jax.nn.relu, 5), expected, atol=1e-14)
    x1, x2 = data.sphere(rng, 5, 8), data.sphere(rng, 5, 8)
    assert_allclose(
        2 * to_kernel(jax.nn.relu, terms=1_000)(x1, x2), kernels.ReluNTK(bias=0)(x1, x2), atol=1e-12
    )


@pytest.mark.parametrize("kind", ["ntk", "nngp"])
@pytest.mark.slow
def test_a_wide_network_has_the_kernel_that_its_activation_came_from(rng, kind):
    x = data.sphere(rng, 5, 2)
    network = MirroredNetwork(100_000, activation=gaussian_spike(1.0, kind), scaling="plain")
    params = network.init(jax.random.key(0), x)
    hidden = network.activation(network.preactivations(params, x))
    found = (
        network.empirical_ntk(params, x, x) if kind == "ntk" else hidden @ hidden.T / network.width
    )
    assert_allclose(
        found, kernels.Gaussian(1.0)(x), atol=4 * 1.5 / 50_000**0.5
    )  # four standard errors


@pytest.mark.compiler
def test_the_fast_sine_and_its_derivative_are_within_1e_minus_6():
    turns = jnp.asarray(
        np.r_[np.linspace(-1, 1, 20_001), np.linspace(-300, 300, 20_001)], jnp.float32
    )
    values, slopes = jax.jvp(sine_of_turns, (turns,), (jnp.ones_like(turns),))
    exact = 2 * np.pi * np.asarray(turns, float)
    assert_allclose(values, np.sin(exact), rtol=0, atol=1e-6)
    assert_allclose(slopes / (2 * np.pi), np.cos(exact), rtol=0, atol=1e-6)


def test_spiky_relu_is_the_authors_activation():
    ripple = (np.sin(100 * X) + np.cos(100 * X)) / 100
    assert_allclose(activations.spiky_relu()(X), np.maximum(X, 0) + ripple, atol=1e-14)
    assert_allclose(activations.spiky_relu(rho=4)(X), np.maximum(X, 0) + 2 * ripple, atol=1e-14)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: gaussian_spike(-1), "gamma"),
        (lambda: gaussian_spike(1, kind="gp"), "kind"),
        (lambda: gaussian_spike(1, signs="plus"), "signs"),
        (lambda: gaussian_spike(1, signs=[1, -1]), "at least"),
        (lambda: gaussian_spike(1)([np.nan]), "NaN"),
        (lambda: from_kernel([1, -1]), "coefficients"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises(InputError, match=named):
        call()
