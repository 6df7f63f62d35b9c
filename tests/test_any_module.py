"""The training loop on modules that are not ours."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
import scipy.integrate
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose

from repro.errors import InputError
from repro.networks import AlexNet, MirroredNetwork, train_flow, train_sgd

_rng = np.random.default_rng(0)
IMAGES, Y = _rng.normal(size=(10, 4, 4, 1)).astype(np.float32), _rng.normal(size=10)
KEY = jax.random.key(0)


class Net(nn.Module):
    """With batch statistics, a frozen constant, a log and the output (n,)."""

    dropout: float = 0.3
    convolve: bool = False

    @nn.compact
    def __call__(self, x, train):
        frozen = self.variable("constants", "scale", lambda: jnp.array(2.0))
        x = nn.Conv(2, (3, 3), use_bias=False)(x) if self.convolve else x
        x = nn.Dense(3, use_bias=False)(x.reshape(len(x), -1))
        x = jnp.tanh(nn.BatchNorm(use_running_average=not train, momentum=0.8)(x))
        self.sow("log", "hidden", x.mean())
        x = nn.Dropout(self.dropout, deterministic=not train)(x)
        return frozen.value * nn.Dense(1)(x)[:, 0]


def assert_same_trees(ours, theirs, atol):
    assert jax.tree.structure(ours) == jax.tree.structure(theirs)
    assert_allclose(ravel_pytree(ours)[0], ravel_pytree(theirs)[0], atol=atol)


@pytest.mark.parametrize("convolve", [False, True], ids=["compiled", "stepwise"])
def test_sgd_with_batch_norm_and_dropout_matches_an_optax_loop(convolve):
    network, optimiser = Net(convolve=convolve), optax.adamw(0.02, weight_decay=0.1)
    variables = jax.jit(network.init, static_argnums=2)(KEY, IMAGES[:1], True)
    state = optimiser.init(variables["params"])

    @jax.jit
    def step(variables, state, x, y, key):
        def loss(params):
            f, updated = network.apply(
                variables | {"params": params},
                x,
                True,
                rngs={"dropout": key},
                mutable="batch_stats",
            )
            return jnp.mean((f - y) ** 2) / 2, updated

        gradient, updated = jax.grad(loss, has_aux=True)(variables["params"])
        updates, state = optimiser.update(gradient, state, variables["params"])
        params = optax.apply_updates(variables["params"], updates)
        return variables | updated | {"params": params}, state

    for epoch in (1, 2, 3):
        key = jax.random.fold_in(KEY, epoch)
        for index, rows in enumerate(np.split(np.array(jax.random.permutation(key, 10)), [4, 8])):
            dropout = jax.random.fold_in(key, index)
            variables, state = step(variables, state, IMAGES[rows], Y[rows], dropout)

    history = train_sgd(network, IMAGES, Y, 3, optimiser, batch_size=4)
    assert_same_trees(history.params, variables, atol=1e-5)
    assert (history.params["constants"]["scale"], history.gradients) == (2, 9)
    evaluated = jax.jit(network.apply, static_argnums=2)(variables, IMAGES, False)
    assert_allclose(history(IMAGES)[:, 0], evaluated, atol=1e-5)
    assert_allclose(history.loss[-1], np.mean((evaluated - Y) ** 2) / 2, rtol=1e-4)


@pytest.mark.parametrize("convolve", [False, True], ids=["compiled", "stepwise"])
@pytest.mark.slow
def test_flow_from_given_variables_with_batch_norm_matches_scipy(convolve):
    network = Net(0.0, convolve)
    start = jax.jit(network.init, static_argnums=2)(jax.random.key(7), IMAGES, True)
    flat, unravel = ravel_pytree(start["params"])

    @jax.jit
    def outputs(p):
        return network.apply(start | {"params": unravel(p)}, IMAGES, True, mutable=True)[0]

    gradient = jax.jit(jax.grad(lambda p: jnp.mean((outputs(p) - Y) ** 2) / 2))
    exact = scipy.integrate.solve_ivp(lambda _, p: -gradient(p), (0, 0.02), flat, rtol=1e-6).y[
        :, -1
    ]
    history = train_flow(network, IMAGES, Y, 0.02, variables=start)
    assert np.abs(exact - flat).max() > 0.01
    assert_same_trees(history.params["params"], unravel(exact), atol=1e-4)
    assert history.params["constants"]["scale"] == 2
    # The running statistics are those of the whole set, so evaluation repeats the training call.
    assert_allclose(history(IMAGES)[:, 0], outputs(exact), atol=1e-3)


def test_a_module_that_is_always_in_training_mode_is_evaluated_without_it():
    class Noisy(nn.Module):
        @nn.compact
        def __call__(self, x):
            x = nn.BatchNorm(use_running_average=False)(x)
            return nn.Dense(1)(nn.Dropout(0.5)(x, False))

    history = train_sgd(Noisy(), 5 + Y, Y, 2, 0.1, batch_size=5)
    (norm,), (own, dense) = (history.params[name].values() for name in ("batch_stats", "params"))
    scaled = (3 - norm["mean"]) / np.sqrt(norm["var"] + 1e-5) * own["scale"] + own["bias"]
    assert_allclose(history([3.0]), scaled * dense["kernel"] + dense["bias"], rtol=1e-5)
    assert 0.1 < norm["mean"] < 0.3


def test_alexnet_trains_on_bytes_for_each_seed(rng):
    images = rng.integers(256, size=(4, 32, 32, 3), dtype=np.uint8)
    first, second = train_sgd(
        AlexNet(2),
        images,
        np.eye(10)[:4],
        [5],
        0.05,
        seed=[0, 1],
        batch_size=4,
        loss="cross_entropy",
    )
    assert first.loss[0] > first.loss[1] != second.loss[1]
    assert first(images).shape == (4, 10)


def test_a_convolutional_network_compiles_no_more_for_more_batches(rng, caplog):
    def compilations(n):
        images, network = rng.normal(size=(n, 4, 4, 1)), Net(0.0, convolve=True)
        caplog.clear()
        with jax.log_compiles():
            train_sgd(network, images, images[:, 0, 0, 0], [1], 0.01, batch_size=2)
        return caplog.text.count("Finished XLA compilation")

    few = compilations(14)
    assert 0 < compilations(200) <= few


def test_a_module_that_needs_integers_gets_them():
    network = nn.Sequential([nn.Embed(3, 1), lambda z: z[:, 0]])
    history = train_sgd(network, [[0], [2]], [1.0, 3.0], [1], 1.0, batch_size=1)
    assert_allclose(history([[2], [0]]), [[3], [1]], rtol=1e-6)
    with pytest.raises(InputError, match="whole numbers"):
        history([[0.5]])


def test_an_nnx_module_trains_through_the_bridge():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)

    class Small(nnx.Module):
        def __init__(self, rngs):
            self.norm, self.out = nnx.BatchNorm(1, rngs=rngs), nnx.Linear(1, 1, rngs=rngs)
            self.drop = nnx.Dropout(0.1, rngs=rngs)

        def __call__(self, x, train):
            x = self.norm(x, use_running_average=not train)
            return self.out(self.drop(x, deterministic=not train))

    class Wrapped(nn.Module):
        @nn.compact
        def __call__(self, x, train):
            return nnx.bridge.to_linen(Small)(x, train)

    history = train_sgd(Wrapped(), 5 + Y, Y, [500], 0.05, batch_size=10)
    assert history.loss[-1] < 0.05 * np.var(Y)


@pytest.mark.parametrize(
    ("call", "named"),
    [
        (lambda: train_flow(Net(), IMAGES, Y, 1), "dropout.*train_sgd"),
        (lambda: train_flow(nn.Dense(1), IMAGES, Y, 1), r"returns \(37, 4, 4, 1\).*flatten"),
        (lambda: train_flow(MirroredNetwork(4), IMAGES, Y, 1), r"examples of shape \(4, 4, 1\)"),
        (lambda: train_flow(jnp.sin, Y, Y, 1), "module of flax.linen"),
        (lambda: train_flow(nn.Dense(1), Y, Y, 1, variables={"params": {}}), r"bias.*\(1,\)"),
        (lambda: train_flow(Net(0.0), IMAGES, Y, 1, probe=IMAGES[:, 1:]), "probe must hold"),
        (lambda: train_flow(nn.Dense(1), np.ones((2, 3, 1)), np.ones((2, 3)), 1), "as many seeds"),
    ],
)
def test_bad_input_is_named(call, named):
    with pytest.raises(InputError, match=named):
        call()
