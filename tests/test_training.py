"""Both trainers have the same options, take any rule of Optax, and give no silent wrong answer."""

import inspect
from functools import partial
from unittest.mock import Mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from repro import estimators, networks
from repro._core import devices
from repro.errors import InputError
from repro.networks._training import checkpoints, driver, execution, optimiser

_rng = np.random.default_rng(0)
X, TOKENS = _rng.normal(size=(24, 3)), _rng.integers(12, size=(24, 4))
Y = X @ [1.0, -2.0, 0.5] + 0.3


class Small(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1, name="head")(jnp.tanh(nn.Dense(4, name="body")(x)))


class Normed(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        return nn.Dense(1)(nn.BatchNorm(not train, momentum=0.5)(x + 5))


class Words(nn.Module):
    @nn.compact
    def __call__(self, ids):
        return nn.Dense(3)(nn.Embed(12, 4)(ids).reshape(len(ids), -1))


class Recurrent(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(1)(nn.RNN(nn.GRUCell(2))(x)[:, -1])


ADAM = optax.adam(0.05)
TRAINERS = {
    "flow": lambda end, **options: networks.train_flow(Small(), X, Y, end, **options),
    "sgd": lambda end, **options: networks.train_sgd(
        Small(), X, Y, end, ADAM, batch_size=8, **options
    ),
}


def test_by_default_a_plain_network_learns_the_digits():
    x, labels = load_digits(return_X_y=True)
    network = nn.Sequential([nn.Dense(64), nn.relu, nn.Dense(10)])
    history = networks.train_sgd(
        network, x[::2] / 16, np.eye(10)[labels[::2]], [30], 0.3, loss="cross_entropy"
    )
    assert np.mean(history(x[1::2] / 16).argmax(1) == labels[1::2]) > 0.93


def test_weights_in_sgd_equal_repeated_rows():
    counts = np.arange(24) % 3
    train = partial(networks.train_sgd, Small(), epochs=[9], optimiser=0.1, batch_size=24)
    assert_allclose(
        train(X, Y, weights=counts)(X), train(X.repeat(counts, 0), Y.repeat(counts))(X), atol=1e-5
    )


@pytest.mark.parametrize("name", TRAINERS)
def test_both_trainers_stop_at_a_limit_and_keep_their_path(name):
    history = TRAINERS[name](1_000, until_loss=0.1, keep_path=True)
    assert history.loss[-1] <= 0.1 * history.loss[0] < history.loss[-2]
    early = Small().apply(jax.tree.map(lambda a: a[2], history.path), X.astype(np.float32))
    assert_allclose(np.mean((early[:, 0] - Y) ** 2) / 2, history.loss[2], rtol=1e-4)


@pytest.mark.parametrize("name", TRAINERS)
def test_a_checkpoint_resumes_and_extends_its_own_run_and_no_other(name, tmp_path, monkeypatch):
    train = partial(TRAINERS[name], probe=X[:2], checkpoints=tmp_path)
    whole, save = train([3, 10, 30], checkpoints=tmp_path / "unbroken"), checkpoints.InFolder.save
    train([3, 10])
    saves = []
    monkeypatch.setattr(
        checkpoints.InFolder, "save", lambda *given: saves.append(1) or save(*given)
    )
    assert_allclose(train([3, 10]).probe, whole.probe[:-1], atol=2e-3)
    assert not saves
    longer = train([3, 10, 30])
    assert_allclose(longer.probe, whole.probe, atol=2e-3 if name == "flow" else 1e-6)
    assert_allclose(
        train([3, 10, 30], seed=1).loss, TRAINERS[name]([3, 10, 30], seed=1).loss, rtol=1e-2
    )
    with pytest.raises(InputError, match="has passed the time 7"):
        train([7, 30])


@pytest.mark.parametrize("name", TRAINERS)
@pytest.mark.slow
def test_seeds_with_checkpoints_go_side_by_side_from_wherever_each_was(name, tmp_path, monkeypatch):
    train = partial(TRAINERS[name], probe=X[:2], checkpoints=tmp_path)
    alone = train([3, 10, 30], seed=[0, 1, 2], checkpoints=tmp_path / "alone")
    train([3, 10], seed=0)
    done = train([3, 10, 30], seed=1)
    saved, save = [], checkpoints.InFolder.save
    monkeypatch.setattr(
        checkpoints.InFolder,
        "save",
        lambda self, *given: saved.append(self._file.name[:5]) or save(self, *given),
    )
    monkeypatch.setattr(devices, "_plan", lambda count, size: (count, 1))
    monkeypatch.setattr("repro._core.threads.mapped", None)  # so there is only one chunk
    for again in True, False:
        together = train([3, 10, 30], seed=[0, 1, 2])
        assert set(saved) == ({"seed0", "seed2"} if again else set())
        assert_allclose([h.probe for h in together], [h.probe for h in alone], atol=2e-3)
        assert together[1].gradients == done.gradients
        saved.clear()


@pytest.mark.parametrize("name", TRAINERS)
def test_the_pace_of_the_calls_changes_no_digit(name, monkeypatch):
    found, paced = [], Mock(wraps=driver._paced)
    monkeypatch.setattr(driver, "_paced", paced)
    for seconds in 1e9, 0:
        monkeypatch.setattr(driver, "_SECONDS_PER_CALL", seconds)
        found.append((TRAINERS[name](1_000, until_loss=0.1, keep_path=True), paced.call_count))
    (quick, few), (halting, many) = found
    assert many > 2 * few
    assert (quick.loss.tolist(), quick.gradients) == (halting.loss.tolist(), halting.gradients)


def test_a_call_of_the_loop_takes_over_the_path_and_does_not_copy_it(monkeypatch):
    places, compiled = [], execution.of_runs

    def watched(model, **how):
        def call(*given):
            run = compiled(model, **how)(*given)
            places.append(jax.tree.leaves(run.records["path"])[0].unsafe_buffer_pointer())
            return run

        return call

    monkeypatch.setattr(execution, "of_runs", watched)
    TRAINERS["flow"](1_000, until_loss=0.1, keep_path=True)
    assert len(places) > 2
    assert len(set(places)) == 1


def test_a_checkpoint_is_not_resumed_under_another_rate(tmp_path):
    train = partial(networks.train_sgd, Small(), X, Y, [2])
    train(optax.adam(0.1), checkpoints=tmp_path)
    assert_allclose(train(ADAM, checkpoints=tmp_path).loss, train(ADAM).loss, rtol=1e-5)


def test_a_layer_frozen_as_the_guides_do_it_stays_and_a_decay_mask_works():
    start = Small().init(jax.random.key(0), X)
    mask = {"body": False, "head": True}
    rule = optax.partition({True: optax.adamw(0.05, mask=mask), False: optax.set_to_zero()}, mask)
    end = networks.train_sgd(Small(), X, Y, [2], rule, variables=start).params["params"]
    assert_array_equal(end["body"]["kernel"], start["params"]["body"]["kernel"])
    assert (end["head"]["kernel"] != start["params"]["head"]["kernel"]).all()


@pytest.mark.parametrize(
    "rule",
    [
        optax.lbfgs(),
        optax.polyak_sgd(),
        optax.MultiSteps(optax.sgd(0.5), 2),
        optax.linear_schedule(0.5, 0.1, 50),
        optax.chain(optax.sgd(0.5), optax.contrib.reduce_on_plateau()),
        optax.chain(optax.sgd(1.0), optax.scale_by_backtracking_linesearch(9)),
    ],
    ids=["lbfgs", "polyak", "MultiSteps", "schedule", "plateau", "backtracking"],
)
def test_rules_that_need_more_than_a_gradient_solve_least_squares(rule):
    assert networks.train_sgd(nn.Dense(1), X, Y, [80], rule).loss[-1] < 1e-6


def test_a_schedule_free_rule_is_evaluated_at_its_average():
    rule, start = optax.contrib.schedule_free_sgd(0.3), nn.Dense(1).init(jax.random.key(0), X)
    params, state = start["params"], rule.init(start["params"])
    gradient = jax.grad(lambda p: ((nn.Dense(1).apply({"params": p}, X)[:, 0] - Y) ** 2).mean() / 2)
    for _ in range(4):
        updates, state = rule.update(gradient(params), state, params)
        params = optax.apply_updates(params, updates)
    expected = optax.contrib.schedule_free_eval_params(state, params)["kernel"]
    ours = networks.train_sgd(nn.Dense(1), X, Y, [4], rule, variables=start).params["params"][
        "kernel"
    ]
    assert_allclose(ours, expected, atol=1e-5)
    assert abs(expected - params["kernel"]).max() > 1e-3


def test_every_rule_that_optax_exports_is_usable_or_refused_by_name():
    shapes = jax.eval_shape(Small().init, jax.random.key(0), X)["params"]
    given = {
        "learning_rate": 0.1,
        "l2_norm_clip": 1.0,
        "noise_multiplier": 1.0,
        "seed": 0,
        "key": 0,
    }
    rules = {"lookahead": optax.lookahead(ADAM, 2, 0.5), "sam": optax.contrib.sam(ADAM, ADAM)}
    for name, make in (vars(optax) | vars(optax.contrib)).items():
        if (
            name[0] != "_"
            and inspect.isfunction(make)
            and "learning_rate" in (wanted := inspect.signature(make).parameters)
        ):
            arguments = {
                k: v
                for k, v in given.items()
                if k in wanted and (k != "seed" or "key" not in wanted)
            }
            if all(
                p.default is not p.empty or k in arguments or p.kind is p.VAR_KEYWORD
                for k, p in wanted.items()
            ):
                rules[name] = make(**arguments)
    refused = set()
    for name, rule in rules.items():
        try:
            optimiser.require_usable(optimiser.rule_of(rule), shapes)
        except InputError as error:
            refused.add(name if name in str(error) else f"{name}: {error}")
    assert len(rules) > 40
    assert refused == {"lookahead", "dpsgd"}


def test_a_module_whose_train_defaults_to_false_is_trained_with_its_batch_norm():
    history = networks.train_sgd(Normed(), X, Y, [20], 0.1)
    assert_allclose(history.params["batch_stats"]["BatchNorm_0"]["mean"], X.mean(0) + 5, atol=1e-3)


def test_an_nnx_module_is_evaluated_row_by_row():
    try:
        from flax import nnx
    except (ImportError, AttributeError):
        pytest.skip("flax.nnx does not import with this JAX")

    class Net(nnx.Module):
        def __init__(self, rngs):
            self.norm, self.last = nnx.BatchNorm(3, rngs=rngs), nnx.Linear(3, 1, rngs=rngs)

        def __call__(self, x):
            return self.last(self.norm(x))

    history = networks.train_sgd(nnx.bridge.to_linen(Net), X, Y, [3], 0.05)
    assert_allclose(history(X[:1]), history(X)[:1], atol=1e-5)


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (lambda: networks.train_sgd(Normed(), X, Y, 1, 0.1, batch_size=1), "single row"),
        (
            lambda: networks.train_sgd(nn.Dense(3), X, X > 0, 1, 0.1, loss="cross_entropy"),
            "sum to 1",
        ),
        (lambda: networks.train_sgd(nn.Sequential([nn.Dense(1), jnp.log]), X, Y, 1, 0.1), "NaN"),
        (
            lambda: networks.train_flow(networks.Spiked(nn.Dense(1), points=X), X / 2, Y, 1.0),
            "points",
        ),
        (
            lambda: (
                estimators.WideNetworkClassifier(network=Words(), stop=None, t=1.0)
                .fit(TOKENS, TOKENS[:, 0] % 3)
                .predict([[2, 3, 4, 12]])
            ),
            "NaN",
        ),
    ],
)
def test_what_would_be_silently_wrong_is_refused(call, said):
    with pytest.raises(InputError, match=said):
        call()


@pytest.mark.slow
def test_spikes_work_on_tokens_and_an_rnn_in_an_estimator():
    spiked = networks.Spiked(Words(), 1.0, points=TOKENS)
    history = networks.train_sgd(spiked, TOKENS, X, [2], 0.1)
    signal, spikes = spiked.signal_and_spikes(history.params, TOKENS)
    assert_allclose(signal + spikes, history(TOKENS), atol=1e-5)
    assert np.all(spikes)
    sequences = X.reshape(12, 3, 2)
    model = estimators.WideNetworkRegressor(network=Recurrent(), stop=None, t=0.5).fit(
        sequences, Y[:12]
    )
    assert model.history_.loss[-1] < model.history_.loss[0]
    kernel = networks.TangentKernel(Recurrent(), Recurrent().init(jax.random.key(0), sequences))
    assert np.linalg.eigvalsh(kernel(sequences))[-1] > 0


def test_the_shortcut_for_dense_layers_is_not_taken_for_one_that_is_not_plain():
    layer = nn.Dense(4, promote_dtype=lambda x, kernel, bias, dtype=None: (x, kernel / 4, bias))
    module = nn.Sequential([layer, jnp.tanh, nn.Dense(1)])
    variables = module.init(jax.random.key(0), X)
    leaves = jax.tree.leaves(jax.jacobian(lambda v: module.apply(v, X[:5]))(variables))
    jacobian = np.concatenate([np.reshape(leaf, (5, -1)) for leaf in leaves], 1)
    assert_allclose(
        networks.empirical_ntk(module, variables, X[:5]), jacobian @ jacobian.T, atol=1e-4
    )
