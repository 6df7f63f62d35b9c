"""Kernels that are read from a model, against neural-tangents, closed forms and finite networks."""

import pickle
from functools import partial

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from sklearn.base import clone

from repro import activations, kernels, networks, regression
from repro.errors import InputError
from repro.estimators import KernelRidgeRegressor
from repro.networks import limit_of, sampled_kernel

pytestmark = pytest.mark.filterwarnings("ignore:The first layer")
NORMAL = nn.initializers.normal
RNG = np.random.default_rng(0)
ROWS, IMAGES = RNG.normal(size=(4, 30)), RNG.normal(size=(3, 6, 5, 3))
SEQUENCES, TOKENS = RNG.normal(size=(3, 7, 12)), RNG.integers(5, size=(4, 6))


class Net(nn.Module):
    body: object

    @nn.compact
    def __call__(self, x):
        return self.body(x)


def assert_close(found, expected, tolerance=1e-5):
    assert_allclose(found, expected, atol=tolerance * abs(expected).max(), rtol=0)


def assert_is_the_mean_of_networks(model, x, kind="ntk", draws=64):
    """Within four standard errors, and 3% for what the finite width adds."""
    sampled, limit = sampled_kernel(model, x, draws=draws, kind=kind), limit_of(model, kind)(x)
    assert (abs(sampled.mean - limit) <= 4 * sampled.error + 0.03 * limit.max()).all()
    assert sampled.error.max() < 0.04 * limit.max()


def random_architecture(stax, seed):
    """The same network in Flax and in neural-tangents, and the shape of its examples."""
    rng, ours, theirs = np.random.default_rng(seed), [], []
    shape = [*rng.integers(7, 10, rng.integers(3)), 3]
    given, standard = tuple(map(int, shape)), {"parameterization": "standard"}

    def pick(*options):
        return options[rng.integers(len(options))]

    def layer(width, keeps_size=False):
        gain, bias, rank = rng.uniform(0.8, 1.5), pick(0.0, 0.3), len(shape) - 1
        draws = {
            "kernel_init": nn.initializers.variance_scaling(gain**2, "fan_in", "normal"),
            "bias_init": NORMAL(bias),
        }
        shape[-1] = width
        if not rank:
            return (lambda x: nn.Dense(width, **draws)(x)), stax.Dense(
                width, gain, bias, **standard
            )
        taps = tuple(int(rng.integers(1, min(3, size) + 1)) for size in shape[:-1])
        strides = tuple(1 if keeps_size else pick(1, 1, 2) for _ in taps)
        padding = pick("SAME", "CIRCULAR") if keeps_size else pick("SAME", "VALID")
        taps = tuple(2 * (k // 2) + 1 for k in taps) if padding == "CIRCULAR" else taps
        for axis, (k, stride) in enumerate(zip(taps, strides, strict=True)):
            shape[axis] = -(-(shape[axis] - (k - 1) * (padding == "VALID")) // stride)
        return (
            lambda x: nn.Conv(width, taps, strides, padding, **draws)(x),
            stax.Conv(width, taps, strides, padding, gain, bias, **standard),
        )

    def activation():
        return pick(
            (nn.relu, stax.Relu()),
            (jnp.abs, stax.Abs()),
            (lambda z: nn.leaky_relu(z, 0.2), stax.LeakyRelu(0.2)),
            (lambda z: 1.5 * jnp.sin(0.7 * z + 0.4), stax.Sin(1.5, 0.7, 0.4)),
            (jax.lax.erf, stax.Erf()),
        )

    def add(own, other):
        ours.append(own), theirs.append(other)

    for _ in range(rng.integers(1, 3)):
        add(*layer(pick(16, 24)))
        if rng.random() < 0.5:
            (act, their_act), (own, other) = activation(), layer(shape[-1], keeps_size=True)
            branch = stax.parallel(stax.serial(their_act, other), stax.Identity())
            add(
                lambda x, act=act, own=own: x + own(act(x)),
                stax.serial(stax.FanOut(2), branch, stax.FanInSum()),
            )
        add(*activation())
        if len(shape) > 1 and min(shape[:-1]) > 3 and rng.random() < 0.5:
            window = (2,) * (len(shape) - 1)
            add(lambda x, w=window: nn.avg_pool(x, w, w), stax.AvgPool(window, window))
            shape[:-1] = [size // 2 for size in shape[:-1]]
    if len(shape) > 1:
        add(
            *pick(
                (lambda x: x.reshape(len(x), -1), stax.Flatten()),
                (lambda x: x.mean(range(1, x.ndim - 1)), stax.GlobalAvgPool()),
            )
        )
    shape[:] = [0]
    add(*layer(pick(1, 3)))
    return Net(lambda x: nn.Sequential(ours)(x)), stax.serial(*theirs)[2], given


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))]
)
def test_random_architectures_match_neural_tangents(stax, seed):
    model, kernel_fn, shape = random_architecture(stax, seed)
    x, kind = np.random.default_rng(seed).normal(size=(5, *shape)), ("ntk", "ntk", "nngp")[seed % 3]
    assert_close(
        limit_of(model, kind)(x[:3], x[1:]), kernels.StaxKernel(kernel_fn, kind)(x[:3], x[1:])
    )


@pytest.mark.slow
@pytest.mark.compiler
@pytest.mark.parametrize("ending", ["global", "local"])
def test_slabs_match_neural_tangents(stax, ending):
    def model(x):
        x = nn.Conv(16, (3, 3))(x)
        x = nn.relu(x + nn.Conv(16, (2, 3))(nn.relu(x)))
        if ending == "local":
            x = nn.relu(nn.Conv(16, (3, 3))(nn.avg_pool(x, (2, 2), (2, 2))))
        return nn.Dense(1)(x.mean((1, 2)))

    def conv(*taps):
        return stax.Conv(16, taps, padding="SAME", b_std=0.0, parameterization="standard")

    branch = stax.parallel(stax.serial(stax.Relu(), conv(2, 3)), stax.Identity())
    more = [stax.AvgPool((2, 2), (2, 2)), conv(3, 3), stax.Relu()] * (ending == "local")
    last = stax.GlobalAvgPool(), stax.Dense(1, b_std=0.0, parameterization="standard")
    layers = conv(3, 3), stax.FanOut(2), branch, stax.FanInSum(), stax.Relu(), *more, *last
    x = np.random.default_rng(0).normal(size=(3, 14, 16, 2))
    assert_close(limit_of(Net(model))(x), kernels.StaxKernel(stax.serial(*layers)[2])(x))


@pytest.mark.parametrize(
    "network",
    [
        networks.MLP(32, 3),
        networks.MLP(32, 2, activation=activations.spiky_relu(1e-6, 2.0)),
        networks.ResNet(32, 2, 3, jnp.tanh),
    ],
    ids=["relu", "spiky", "tanh"],
)
@pytest.mark.slow
def test_mirrored_networks_have_their_closed_forms_even_at_the_cusp(network):
    x = np.vstack([ROWS, ROWS[:1] + 1e-9, ROWS[:1] + 1e-4, -ROWS[:1], 0 * ROWS[:1]]) / 5
    hidden = Net(
        lambda x: type(network)(network.width, network.depth, network.outputs, network.activation)(
            x
        )
    )
    assert_close(limit_of(hidden)(x), network.limit_ntk()(x), 1e-6)
    assert not limit_of(hidden, "nngp")(x).any() and not limit_of(network, "nngp")(x).any()


@pytest.mark.slow
def test_attention_can_be_evaluated_and_sampled():
    model = Net(lambda x: dense(nn.SelfAttention(2)(x).mean(1), 1))
    assert np.linalg.eigvalsh(sampled_kernel(model, SEQUENCES, draws=2).mean).min() > 0


def test_a_models_own_kernel_wins_at_any_width():
    assert limit_of(networks.MLP(1, 3)) == kernels.ReluNTK(3)
    assert networks.ConvNet(1).limit_ntk() == limit_of(networks.ConvNet(500, outputs=3))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "tolerance"),
    [(nn.gelu, 1e-6), (nn.selu, 1e-5), (jnp.sign, 1e-5), (nn.hard_tanh, 3e-3), (nn.relu6, 3e-3)],
    ids=lambda each: getattr(each, "__name__", None),
)
def test_any_activation_matches_a_quadrature(activation, tolerance):
    """The inner integral is on a fine grid, and the outer one is adaptive."""
    first, z = partial(nn.Dense, 16, False, kernel_init=NORMAL(1.0)), np.linspace(-9, 9, 200_000)
    init = nn.initializers.variance_scaling(1, "fan_in", "normal")
    model = Net(lambda x: nn.Dense(1, False, kernel_init=init)(activation(first()(x)) / 4))
    x, weights = np.array([[2.0, 0.0], [1.9, 0.1], [-1.0, 2.0]]), stats.norm.pdf(z) * (z[1] - z[0])
    with jax.enable_x64(True):
        both = jax.jit(lambda u: jnp.stack(jax.jvp(activation, (u,), (jnp.ones_like(u),))))

        def integrand(a, other):
            means = np.asarray(both(other[0] * a + other[1] * z)) @ weights
            values, slopes = stats.norm.pdf(a) * np.asarray(both(np.float64(2 * a))) * means
            return values + slopes * 2 * other[0] / 16

        edges = [-3, -0.5, 0, 0.5, 3]
        expected = [
            integrate.quad(integrand, -8, 8, (o,), epsabs=1e-7, points=edges)[0] for o in x[1:]
        ]
    assert_close(limit_of(model)(x[:1], x[1:])[0], np.array(expected), tolerance)


@pytest.mark.slow
def test_a_hermite_series_has_the_kernel_that_it_was_made_for():
    def apply(params, x):
        return activations.gaussian_spike(0.2, "nngp")(x @ params[0]) @ params[1] / 8

    x = np.array([[np.cos(angle), np.sin(angle)] for angle in (0, 0.1, 0.5, 2)])
    assert_close(limit_of((_init, apply), "nngp")(x), kernels.Gaussian(0.2)(x))


def dense(x, width=256):
    return nn.Dense(width, bias_init=NORMAL(0.3))(x)


def conv(x, width=96, **settings):
    return nn.Conv(width, (3,) * (x.ndim - 2), **settings)(x)


def flat(x):
    return x.reshape(len(x), -1)


def tokens(x):
    x = nn.Embed(5, 128, embedding_init=NORMAL(1.0))(x)
    x = x + nn.Embed(6, 128, embedding_init=NORMAL(0.5))(jnp.arange(6))[None]
    return dense(nn.relu(conv(nn.LayerNorm()(x), 128)).mean(1), 16)


def squeezed_and_excited(x):
    x = nn.relu(conv(x))
    return dense(flat(x * jnp.sin(dense(x.mean((1, 2)), 96))[:, None, None]), 16)


def normalised_residuals(x):
    x = dense(x)
    x = x + dense(nn.relu(dense(nn.LayerNorm()(x))))
    return dense(nn.RMSNorm()(x + dense(nn.LayerNorm()(nn.relu(x)))), 16)


def evaluated(x):
    x = nn.BatchNorm(use_running_average=True)(conv(x, strides=2, kernel_dilation=2))
    return dense(flat(nn.Dropout(0.5, deterministic=False)(nn.relu(x))), 16)


def side_by_side(x):
    h = jnp.concatenate([dense(x, 128), 2 * dense(x, 256)], 1)
    return dense(jnp.concatenate([nn.relu(h), x], 1), 16)


def with_two_skips(x):
    x = dense(x)
    return dense(nn.relu(x + dense(nn.relu(x)) + x), 16)


def padded(x):
    x = jnp.pad(nn.relu(conv(x)), ((0, 0), (1, 2), (0, 0)))[:, ::-1]
    x = nn.avg_pool(x, (3,), (2,), "SAME", count_include_pad=False)
    return dense(nn.relu(nn.ConvTranspose(96, (3,), (2,))(x))[:, 2], 16)


BODIES = {
    "gated": (lambda x: dense(nn.relu(dense(x)) * dense(x), 16), ROWS),
    "halves": (lambda x: dense(jnp.multiply(*jnp.split(nn.relu(dense(x, 512)), 2, 1)), 16), ROWS),
    "norms": (normalised_residuals, ROWS),
    "normed inputs": (lambda x: dense(flat(nn.relu(conv(nn.LayerNorm()(x)))), 16), IMAGES),
    "concatenated": (side_by_side, ROWS),
    "skips": (with_two_skips, ROWS),
    "tokens": (tokens, TOKENS),
    "excited": (squeezed_and_excited, IMAGES),
    "evaluated": (evaluated, IMAGES),
    "flat norm": (lambda x: dense(nn.LayerNorm()(nn.relu(flat(conv(x)))), 16), IMAGES),
    "padded": (padded, SEQUENCES),
    "per token": (lambda x: dense(nn.relu(dense(x)), 16).mean(1), SEQUENCES),
    "blank": (lambda x: dense(nn.relu(nn.Dense(256)(x)), 16), ROWS * [[0], [1], [0.1], [0.1]]),
    "orthogonal": (
        lambda x: dense(nn.relu(nn.Dense(256, kernel_init=nn.initializers.orthogonal(3))(x)), 16),
        ROWS,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BODIES)
def test_the_limit_is_the_mean_of_finite_networks(name):
    body, x = BODIES[name]
    assert_is_the_mean_of_networks(Net(body), x)
    assert_is_the_mean_of_networks(Net(body), x, "nngp", 256)


@pytest.mark.slow
def test_patches_that_are_sliced_by_hand_count_as_a_convolution():
    assert_is_the_mean_of_networks(networks.SmallConvNet(1, 512), RNG.normal(size=(3, 16, 16, 2)))


def in_equinox(key):
    keys = jax.random.split(key, 3)
    return eqx.nn.Sequential(
        [
            eqx.nn.Conv2d(3, 128, 3, key=keys[0]),
            eqx.nn.Lambda(jax.nn.relu),
            eqx.nn.AvgPool2d(2, 1),
            eqx.nn.Lambda(jnp.ravel),
            eqx.nn.Linear(128 * 6, 256, key=keys[1]),
            eqx.nn.LayerNorm(256),
            eqx.nn.Lambda(jax.nn.relu),
            eqx.nn.Linear(256, "scalar", key=keys[2]),
        ]
    )


@pytest.mark.slow
def test_equinox_takes_its_channels_first():
    assert_is_the_mean_of_networks(in_equinox, IMAGES.transpose(0, 3, 1, 2))


@pytest.mark.slow
def test_equinox_looks_up_one_token_at_a_time():
    def make(key):
        first, second = jax.random.split(key)
        embedded = eqx.nn.Lambda(eqx.filter_vmap(eqx.nn.Embedding(5, 128, key=first)))
        pooled = eqx.nn.Lambda(lambda h: jax.nn.relu(h).mean(0))
        return eqx.nn.Sequential([embedded, pooled, eqx.nn.Linear(128, 8, key=second)])

    assert_is_the_mean_of_networks(make, TOKENS)


def _init(key, x):
    first, second = jax.random.split(key)
    return jax.random.normal(first, (x.shape[1], 64)), jax.random.normal(second, (64,))


PLAIN = _init, lambda params, x: jnp.maximum(x @ params[0], 0) @ params[1] * (2 / 64) ** 0.5


def test_plain_functions_in_the_ntks_parameterisation_need_no_special_case():
    assert_close(limit_of(PLAIN)(ROWS), kernels.ReluNTK(bias=0.0)(ROWS), 1e-7)
    assert_close(limit_of(PLAIN, "nngp")(ROWS), kernels.ReluNNGP(bias=0.0)(ROWS), 1e-7)


def test_nnx_and_linen_have_one_kernel():
    nnx = pytest.importorskip("flax.nnx", exc_type=Exception)

    def make(key):
        rngs = nnx.Rngs(key)
        first, last = nnx.Linear(30, 32, rngs=rngs), nnx.Linear(32, 1, rngs=rngs)
        return nnx.Sequential(first, nnx.LayerNorm(32, rngs=rngs), nnx.relu, last)

    linen = nn.Sequential([nn.Dense(32), nn.LayerNorm(), nn.relu, nn.Dense(1)])
    assert_close(limit_of(make)(ROWS), limit_of(linen)(ROWS), 1e-12)


def test_it_is_an_ordinary_kernel():
    kernel, closed = pickle.loads(pickle.dumps(limit_of(PLAIN))), kernels.ReluNTK(bias=0.0)
    fits = [
        regression.ridge(2 * each, ROWS, ROWS[:, 0], 0.1)(ROWS + 1) for each in (kernel, closed)
    ]
    assert_close(*fits, 1e-7)
    x = jnp.asarray(ROWS, jnp.float32)
    slopes = [jax.jit(jax.grad(lambda x, k=k: k(x).sum()))(x) for k in (kernel, closed)]
    assert slopes[0].dtype == np.float32
    assert_close(*slopes, 1e-4)


@pytest.mark.slow
def test_an_estimator_keeps_an_equinox_models_kernel_through_clone_and_pickle():
    kernel = limit_of(lambda key: eqx.nn.MLP(30, 1, 32, 1, key=key))
    model = clone(KernelRidgeRegressor(kernel)).fit(ROWS, ROWS[:, 0])
    assert_close(
        pickle.loads(pickle.dumps(model)).predict(ROWS + 1), model.predict(ROWS + 1), 1e-12
    )


def twice(x):
    shared = nn.Dense(32)
    return dense(shared(nn.relu(shared(dense(x, 32)))), 1)


def relu_after_the_sum(x):
    x = nn.relu(dense(x))
    return dense(nn.relu(x + dense(x)), 1)


def scaled_by(statistic):
    def body(x):
        h = dense(x)
        return dense(h * statistic(h), 1)

    return body


REFUSED = {
    "max pooling": (lambda x: dense(flat(nn.max_pool(conv(x), (2, 2))), 1), IMAGES),
    "as attention does": (lambda x: dense(flat(nn.SelfAttention(2)(dense(x))), 1), SEQUENCES),
    "a second time": (twice, ROWS),
    "not a centred Gaussian": (relu_after_the_sum, ROWS),
    "bias has a mean": (
        lambda x: dense(nn.relu(nn.Dense(32, bias_init=nn.initializers.ones)(x)), 1),
        ROWS,
    ),
    "has the mean": (
        lambda x: dense(nn.Dense(32, kernel_init=nn.initializers.uniform())(x), 1),
        ROWS,
    ),
    "which is random": (lambda x: dense(nn.LayerNorm(scale_init=NORMAL())(dense(x)), 1), ROWS),
    "least width is 16": (lambda x: dense(nn.relu(dense(x, 4)), 1), ROWS),
    "of width 1,": (scaled_by(lambda h: dense(h, 1)), ROWS),
    "must be linear": (lambda x: jnp.tanh(dense(nn.relu(dense(x)), 1)), ROWS),
    "softmax": (lambda x: dense(nn.softmax(dense(x)), 1), ROWS),
    "batch statistics": (lambda x: dense((h := dense(x)) - h.mean(0, keepdims=True), 1), ROWS),
    "a plain sum": (lambda x: nn.relu(dense(x)).sum(1), ROWS),
    "fluctuation": (scaled_by(lambda h: jnp.cos(h.sum(1, keepdims=True) / 16)), ROWS),
    "a loop": (lambda x: dense(nn.RNN(nn.GRUCell(32))(x)[:, -1], 1), SEQUENCES),
    "grouped": (lambda x: dense(flat(conv(conv(x), feature_group_count=96)), 1), IMAGES),
    "same weights": (lambda x: dense((h := conv(x)) + h[:, ::-1], 1).mean(1), SEQUENCES),
    "alike": (scaled_by(lambda h: jnp.linspace(0, 1, 256)[None]), ROWS),
    "not drawn afresh": (
        lambda x: dense(nn.Dense(32, kernel_init=lambda key, shape, dtype: jnp.eye(*shape))(x), 1),
        ROWS,
    ),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_what_has_no_closed_form_is_refused_with_its_line(cause):
    body, x = REFUSED[cause]
    with pytest.raises(InputError, match=f"{cause}.*sampled_kernel") as refusal:
        limit_of(Net(body))(x)
    assert cause == "a plain sum" or "test_limit.py:" in str(refusal.value)


def test_weights_must_be_fresh():
    def one_key(key, x):
        return jax.random.normal(key, (x.shape[1], 64)), jax.random.normal(key, (64,))

    with pytest.raises(InputError, match="same key"):
        limit_of((one_key, PLAIN[1]))(ROWS)
    for use in limit_of, lambda module: sampled_kernel(module, ROWS):
        with pytest.raises(InputError, match="lambda key"):
            use(eqx.nn.Linear(30, 1, key=jax.random.key(0)))


@pytest.mark.slow
def test_inputs_outside_a_table_are_refused():
    with pytest.raises(InputError, match=r"Row 2 .* standard deviation above"):
        limit_of(Net(lambda x: dense(jnp.tanh(dense(x)), 1)))(ROWS * [[1], [1], [255], [1]])
    with pytest.raises(InputError, match="Row 1 has a token"):
        regression.ridge(limit_of(Net(tokens)), TOKENS + np.c_[[0, 5, 0, 0]], ROWS[:, 0], 1.0)


def test_a_user_is_told_where_the_law_of_the_weights_matters(recwarn):
    kernel = limit_of(nn.Sequential([nn.Dense(17), nn.relu, nn.Dense(1)]))
    kernel(ROWS)
    assert not recwarn
    with pytest.warns(UserWarning, match="few inputs"):
        kernel(ROWS[:, :2])


def test_the_standard_error_is_that_of_the_mean():
    line = (lambda key, x: jax.random.normal(key)), (lambda slope, x: slope * x)
    sampled = sampled_kernel(line, [[1.0]], [[1.0], [3.0]], 400, "nngp")  # 3·z² has the variance 18
    assert_allclose(sampled.error, np.array([[1, 3]]) * (2 / 400) ** 0.5, rtol=0.35)
    assert (abs(sampled.mean - [[1, 3]]) < 4 * sampled.error).all()
