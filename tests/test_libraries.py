"""One network, written in each library, is one network to the package."""

import pickle
from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from repro import estimators, networks, regression
from repro.errors import InputError
from repro.networks._model import Model
from repro.networks._tangent.features import layout

try:
    from flax import nnx
except ImportError:  # Flax 0.12 does not import it under JAX 0.12
    nnx = None

_rng = np.random.default_rng(0)
X, KEY = _rng.normal(size=(12, 3)).astype(np.float32), jax.random.key(0)
Y = 3 + np.sin(X[:, 0])
A, B = (_rng.normal(0, 0.5, shape).astype(np.float32) for shape in ((3, 8), (8, 1)))
needs_nnx = pytest.mark.skipif(nnx is None, reason="flax.nnx does not import")


def init(key, x):
    return [A, B]


def apply(params, x):
    return jax.nn.relu(x @ params[0]) @ params[1]


class InLinen(nn.Module):
    @nn.compact
    def __call__(self, x):
        dense = partial(nn.Dense, use_bias=False)
        return dense(1, kernel_init=lambda *_: B)(nn.relu(dense(8, kernel_init=lambda *_: A)(x)))


def in_equinox(key=KEY):
    drawn = eqx.nn.MLP(3, 1, 8, 1, use_bias=False, use_final_bias=False, key=key)
    return eqx.tree_at(
        lambda m: [layer.weight for layer in m.layers], drawn, [jnp.array(A.T), jnp.array(B.T)]
    )


def in_nnx(key=KEY):
    linear = partial(nnx.Linear, use_bias=False, rngs=nnx.Rngs(key))
    first, second = linear(3, 8), linear(8, 1)
    first.kernel[...], second.kernel[...] = A, B
    return nnx.Sequential(first, jax.nn.relu, second)


KINDS = {
    "linen": InLinen,
    "bound linen": lambda: InLinen().bind(InLinen().init(KEY, X)),
    "equinox": in_equinox,
    "drawn equinox": lambda: in_equinox,
    "nnx": in_nnx,
    "drawn nnx": lambda: in_nnx,
}
PAIR = init, apply


@pytest.fixture(params=[pytest.param(k, marks=[needs_nnx] * ("nnx" in k)) for k in KINDS])
def network(request):
    return KINDS[request.param]()


def called(model, x):
    return jax.vmap(model)(x) if isinstance(model, eqx.Module) else model(x)


def test_training_is_that_of_the_plain_functions_and_gives_the_users_kind_back(network, tmp_path):
    params, rule = jax.tree.map(jnp.array, init(KEY, X)), optax.sgd(0.05)
    for _ in range(5):
        gradient = jax.grad(lambda p: ((apply(p, X)[:, 0] - Y) ** 2).mean() / 2)(params)
        params = optax.apply_updates(params, rule.update(gradient, rule.init(params))[0])
    train = partial(networks.train_sgd, x=X, y=Y, optimiser=0.05)
    first = train(network, epochs=[2], checkpoints=tmp_path)
    histories = [
        train(network, epochs=[5], checkpoints=tmp_path),
        train(first.model, epochs=[3]),
        train(network, epochs=[3], variables=first.params),
    ]
    for history in *histories, pickle.loads(pickle.dumps(histories[0])):
        assert_allclose(history(X), apply(params, X), atol=1e-5)
    assert_allclose(called(histories[0].model, X), apply(params, X), atol=1e-5)
    assert len(list(tmp_path.iterdir())) == 1
    assert_allclose(train(network, epochs=[2]).loss, first.loss, rtol=1e-6)  # it was not changed


def test_a_pair_has_its_own_params():
    history = networks.train_flow(PAIR, X, Y, [1.0, 2.0], keep_path=True)
    assert_allclose(apply(history.params, X), history(X), atol=1e-5)
    assert_allclose(history.model(X), history(X), atol=1e-5)
    assert [each.shape for each in history.path] == [(2, 3, 8), (2, 8, 1)]
    for start in {"network": history.model}, {"network": PAIR, "variables": history.params}:
        assert_allclose(
            networks.train_flow(x=X, y=Y, t=[0.0], **start).loss, history.loss[-1], 1e-5
        )


def test_the_tangent_kernel_is_the_same_and_needs_no_jacobian(network):
    hidden = X @ A
    deltas = (hidden > 0) * B.T
    expected = (X @ X.T) * (deltas @ deltas.T) + hidden.clip(0) @ hidden.clip(0).T
    variables = networks.initial_variables(network, X)
    assert_allclose(networks.empirical_ntk(network, variables, X), expected, atol=1e-4)
    assert set(layout(Model.of(network, (3,))).results) == {0, 1}
    assert_allclose(networks.ntk_product(network, variables, X[:5], X, Y), expected[:5] @ Y, 1e-4)
    assert_allclose(
        networks.empirical_nngp(network, variables, X),
        apply([A, B], X) @ apply([A, B], X).T,
        atol=1e-5,
    )
    kernel = pickle.loads(pickle.dumps(networks.TangentKernel(network, variables)))
    fit = regression.ridge(kernel, X, Y, 0.5)
    assert_allclose(fit(X), expected @ np.linalg.solve(expected + 0.5 * np.eye(12), Y), atol=1e-3)


@pytest.mark.parametrize("make", [in_equinox, pytest.param(in_nnx, marks=needs_nnx)])
def test_a_module_that_holds_its_weights_needs_no_variables(make):
    expected = networks.empirical_ntk(PAIR, [A, B], X)
    assert_allclose(networks.empirical_ntk(make(), None, X), expected, atol=1e-4)
    assert_allclose(networks.TangentKernel(make())(X), expected, atol=1e-4)
    assert_allclose(
        networks.empirical_ntk(networks.Lazy(make(), 5.0), None, X), expected, atol=1e-3
    )
    with pytest.raises(InputError, match="holds its own"):
        networks.empirical_ntk(make, None, X)


WRAPPERS = {
    "mirrored": networks.Mirrored,
    "linearised": partial(networks.Lazy, alpha=np.inf),
    "all": lambda m: networks.Spiked(networks.Lazy(networks.Mirrored(m), 2.0), 0.5, points=X),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize(
    "make", [InLinen, in_equinox, lambda: in_equinox, pytest.param(in_nnx, marks=needs_nnx)]
)
@pytest.mark.slow
def test_the_wrappers_take_any_kind(wrap, make):
    expected, history = (networks.train_sgd(wrap(each), X, Y, [3], 0.05) for each in (PAIR, make()))
    assert_allclose(history(X), expected(X), atol=1e-4)
    assert_allclose(pickle.loads(pickle.dumps(history)).model(X), expected(X), atol=1e-4)
    start = history.network.init(KEY, X)  # as a module in a loop of the user's own
    assert_allclose(
        ((history.network.apply(start, X)[:, 0] - Y) ** 2).mean() / 2, history.loss[0], 1e-5
    )


@pytest.mark.parametrize("make", [in_equinox, pytest.param(in_nnx, marks=needs_nnx)])
@pytest.mark.parametrize(
    "model",
    [
        estimators.WideNetworkRegressor(stop=None, t=1.0),
        estimators.SpikyNetworkRegressor(rho=1.0, epochs=3),
    ],
    ids=["wide", "spiky"],
)
@pytest.mark.slow
def test_the_estimators_take_any_kind(model, make):
    expected, fitted = (
        clone(clone(model).set_params(network=each)).fit(X, Y) for each in (PAIR, make())
    )
    assert_allclose(
        pickle.loads(pickle.dumps(fitted)).predict(X + 0.1), expected.predict(X + 0.1), atol=1e-4
    )


def test_each_seed_draws_its_own_module():
    def make(key):
        return eqx.nn.MLP(3, "scalar", 8, 1, lambda z: jnp.tanh(z), key=key)

    for seed, history in enumerate(networks.train_sgd(make, X, Y, [0], 0.1, seed=[0, 1])):
        assert_allclose(history(X)[:, 0], jax.vmap(make(jax.random.key(seed)))(X), atol=1e-6)


class Stateful(eqx.Module):
    norm: eqx.nn.BatchNorm
    drop: eqx.nn.Dropout
    out: eqx.nn.Linear

    def __init__(self, key, rate=0.3, mode="batch"):
        self.norm = eqx.nn.BatchNorm(3, "rows", momentum=0.5, mode=mode)
        self.drop, self.out = eqx.nn.Dropout(rate), eqx.nn.Linear(3, 1, key=key)

    def __call__(self, x, state, *, key=None):
        x, state = self.norm(x, state)
        return self.out(self.drop(x, key=key)), state


def stateful_nnx(key, rate=0.3):
    rngs = nnx.Rngs(key)
    return nnx.Sequential(
        nnx.BatchNorm(3, momentum=0.5, rngs=rngs),
        nnx.Dropout(rate, rngs=rngs),
        nnx.Linear(3, 1, rngs=rngs),
    )


def evaluated(model, x):
    if nnx and isinstance(model, nnx.Module):
        model.eval()
        return model(x)
    module, state = model if isinstance(model, tuple) else (model, eqx.nn.State(model))
    return jax.vmap(eqx.nn.inference_mode(module), (0, None), (0, None))(x, state)[0]


STATEFUL = [
    Stateful,
    partial(Stateful, mode="ema"),
    eqx.nn.make_with_state(Stateful),
    pytest.param(stateful_nnx, marks=needs_nnx),
]


@pytest.mark.parametrize("make", STATEFUL)
@pytest.mark.parametrize("is_drawn", [False, True])
@pytest.mark.slow
def test_state_and_dropout_work_in_training_and_rest_in_evaluation(make, is_drawn):
    network, x = make if is_drawn else make(KEY), 10 + X
    one, other = networks.train_sgd(network, x, Y, [30], 0.1, seed=[0, 1])
    assert one.loss[-1] < 0.3  # in evaluation, which the shift of x would ruin without statistics
    assert abs(one(x) - other(x)).max() > 1e-3
    assert_allclose(evaluated(one.model, x), one(x), atol=1e-4)
    for refused, said in (
        (partial(networks.train_flow, t=1), "dropout"),
        (partial(networks.train_sgd, epochs=1, optimiser=0.1, batch_size=1), "normalises"),
    ):
        with pytest.raises(InputError, match=said):
            refused(network, x, Y)


@pytest.mark.parametrize("make", STATEFUL)
def test_flow_ends_with_the_statistics_of_all_rows(make):
    history = networks.train_flow(make(KEY, 0.0), 10 + X, Y, [30.0])
    design = np.c_[X, np.ones(12)]
    assert_allclose(history(10 + X)[:, 0], design @ np.linalg.lstsq(design, Y)[0], atol=0.05)


def test_a_pair_gets_a_key_and_its_mode():
    def noisy(params, x, key, train):
        return apply(params, x) * (1 + train * jax.random.normal(key, (len(x), 1)))

    one, other = networks.train_sgd((init, noisy), X, Y, [2], 0.01, seed=[0, 1])
    assert_allclose(one(X), apply(one.params, X), atol=1e-5)
    assert abs(one(X) - other(X)).max() > 1e-3


def test_importing_and_training_needs_no_equinox(python):
    script = (
        "import sys; from repro import networks; networks.initial_variables(networks.MLP(2), "
        "[1.0])\nprint('equinox' in sys.modules)"
    )
    assert python("-c", script).stdout == "False\n"


@pytest.mark.parametrize(
    ("given", "said"),
    [
        (3, "a pair of functions"),
        (jnp.sin, "Called with a key"),
        (((lambda key, x: 1), (lambda p, x: p * x)), "integers"),
        (eqx.nn.make_with_state(Stateful)(KEY)[0], r"\(module, state\)"),
        (eqx.nn.Linear(4, 1, key=KEY), r"examples of shape \(3,\)"),
    ],
)
def test_what_is_no_network_is_named(given, said):
    with pytest.raises(InputError, match=said):
        networks.train_sgd(given, X, Y, 1, 0.1)
