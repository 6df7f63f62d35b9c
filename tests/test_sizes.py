"""A size, a width or a thread changes no answer."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

from repro import diagnostics, estimators, kernels, networks, regression, runs
from repro.errors import InputError, TooLargeError


def test_a_grid_in_threads_has_the_callers_settings_of_jax(x64):
    def measure(config, n):
        return {
            "tiny": jnp.array(1.0) + 1e-9 * n - 1,
            "is_high": jax.config.jax_default_matmul_precision,
        }

    with jax.default_matmul_precision("high"):
        found = runs.grid(measure, runs.Config(), {"n": [1, 2]}, threaded=True)
    assert_allclose(found.tiny, [1e-9, 2e-9], rtol=1e-6)
    assert (found.is_high == "high").all()


@pytest.mark.parametrize("activation", [jax.nn.softmax, lambda z: z - z.mean(0)[None]])
def test_an_activation_that_mixes_neurons_or_rows_is_never_cut_into_blocks(activation, rng):
    network, x = networks.MirroredNetwork(1_024, 1, activation), rng.normal(size=(300, 3))
    own = networks.initial_variables(network, x)["params"] | {"a": rng.normal(size=(1, 1_024))}
    expected = (2 / 1_024) ** 0.5 * activation(x @ own["w"] + own["b_hidden"]) @ own["a"].T
    assert_allclose(network.apply({"params": own}, x), expected, atol=1e-4)
    with pytest.raises(InputError, match="each neuron alone"):
        network.limit_ntk()


def test_a_large_gram_matrix_has_a_gradient_through_its_kernels_closure(rng):
    x = jnp.asarray(rng.normal(size=(2_048, 2)), "float32")

    def mean(factor):
        class Scaled(kernels.Kernel):
            def evaluate(self, x1, x2):
                return factor * (x1 @ x2.T) ** 2

        return Scaled()(x).mean()

    assert_allclose(jax.grad(mean)(1.0), ((x @ x.T) ** 2).mean(), rtol=1e-4)


@pytest.mark.parametrize("outputs", [1, 2])
def test_the_logits_go_on_growing_once_a_probability_rounds_to_1(outputs):
    y = np.eye(2)[:, -outputs:]
    fit = regression.gradient_flow(kernels.Laplace(1e-3), [0, 1.0], y, 1e24, loss="cross_entropy")
    # Each point is alone, so the margin m follows m + eᵐ = outputs·t/2.
    assert_allclose(
        fit([0, 1.0])[:, -1] * outputs, np.log(outputs * 5e23) * np.array([-1, 1]), 1e-5
    )


@pytest.mark.parametrize("width", [32, 512])
def test_weight_decay_is_the_same_at_any_width(width):
    network = networks.MLP(width, depth=2, scaling="mup")
    params = networks.initial_variables(network, np.ones((1, 3)))["params"]
    rule = networks.with_feature_rates(optax.adamw(0.1, weight_decay=0.5), network)
    steps = rule.update(jax.tree.map(np.zeros_like, params), rule.init(params), params)[0]
    jax.tree.map(lambda step, a: assert_allclose(step, -0.05 * a, rtol=1e-5), steps, params)


def test_the_spectrum_of_noise_is_noise_around_any_mean(rng):
    x, y = rng.normal(size=(200, 3)), 100 + rng.normal(size=200)
    report = diagnostics.spectrum(kernels.ReluNTK(), x, y, sizes=[20, 40], draws=2)
    assert report.noise_variance / report.mean_square > 0.9


def test_a_class_for_every_other_row_is_refused(rng):
    with pytest.raises(TooLargeError, match="15,000 classes"):
        estimators.KernelClassifier().fit(rng.normal(size=(30_000, 2)), np.arange(30_000) // 2)


@pytest.mark.parametrize(
    "rule",
    [optax.lbfgs(), optax.MultiSteps(optax.adam(0.03), 2), optax.contrib.schedule_free_adamw(0.03)],
)
@pytest.mark.slow
def test_the_spike_head_takes_the_optimisers_of_train_sgd(rule, rng):
    x = rng.normal(size=(60, 2))
    model = estimators.SpikyNetworkRegressor(networks.MLP(8), 0.01, epochs=60, optimiser=rule)
    assert model.fit(x[:30], x[:30, 0]).score(x[30:], x[30:, 0]) > 0.8
