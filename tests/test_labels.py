"""Classification under wrong labels: the kernel classifier, the spike head, and the data."""

from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from repro import data, networks
from repro.errors import DataError, InputError
from repro.estimators import KernelClassifier, SpikyNetworkClassifier, SpikyNetworkRegressor
from repro.kernels import Laplace, ReluNTK, SpikySmooth

X, Y = load_digits(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(len(X))
X, TEST, Y, TRUTH = X[ORDER[:600]], X[ORDER[600:]], Y[ORDER[:600]], Y[ORDER[600:]]
NOISY = data.corrupt_labels(np.random.default_rng(0), Y, 0.37, 10)


def test_a_transition_matrix_gives_its_frequencies(rng):
    matrix = np.array([[0.7, 0.3, 0], [0, 1, 0], [0.2, 0.3, 0.5]])
    labels = np.arange(60_000) % 3
    counts = np.zeros((3, 3))
    np.add.at(counts, (labels, data.corrupt_labels(rng, labels, matrix)), 1 / 20_000)
    assert_allclose(counts, matrix, atol=0.012)
    assert_array_equal(counts == 0, matrix == 0)
    for arguments, said in ((labels, matrix.T), "sum to 1"), (([3], matrix), "below 3"):
        with pytest.raises(InputError, match=said):
            data.corrupt_labels(rng, *arguments)


@pytest.mark.parametrize("loss", ["squared", "cross_entropy"])
def test_the_trainers_take_labels_for_one_hot_rows(loss):
    x, labels = X[:20] / 16, Y[:20]
    whole, one_hot = (
        networks.train_sgd(nn.Dense(10), x, y, [2], 0.1, loss=loss).loss
        for y in (labels, np.eye(10)[labels])
    )
    assert_array_equal(whole, one_hot)
    with pytest.raises(InputError, match="from 0 to 9"):
        networks.train_flow(nn.Dense(10), x, labels + 5, 1.0, loss=loss)


def test_human_labels_are_opened_only_if_they_are_known_and_belong_to_the_images(
    write_cifar, write_human_labels, monkeypatch
):
    monkeypatch.setattr("repro.data._cifar._RECORDS_PER_FILE", 20)
    images, clean = write_cifar(20)[0], np.arange(100) % 10
    found = data.load_cifar10n(write_human_labels(clean).parent, images)
    assert ((found.worst != found.clean).sum(), found.single.shape) == (34, (3, 100))
    with pytest.raises(DataError, match="official order"):
        data.load_cifar10n(file := write_human_labels(clean[::-1]), images)
    file.write_bytes(file.read_bytes() + b" ")
    monkeypatch.setattr("pickle.loads", None)
    with pytest.raises(DataError, match="SHA-256"):
        data.load_cifar10n(file, images)


@pytest.mark.slow
def test_the_kernel_classifier_stops_interpolates_or_has_spikes():
    spikes = SpikySmooth(ReluNTK(), Laplace(1e-3), 100.0)
    stopped, plain, spiky = (
        KernelClassifier(*given, normalize_x=False).fit(X / 16, NOISY)
        for given in ((), (ReluNTK(), np.inf), (spikes,))
    )
    assert (
        stopped.score(X / 16, NOISY) < plain.score(X / 16, NOISY) == spiky.score(X / 16, NOISY) == 1
    )
    scores = [model.score(TEST / 16, TRUTH) for model in (plain, stopped, spiky)]
    assert scores[0] + 0.04 < min(scores[1:])
    one_hot = np.eye(10)[NOISY] - plain.prior_
    exact = ReluNTK()(TEST / 16, X / 16) @ np.linalg.solve(ReluNTK()(X / 16), one_hot)
    assert_allclose(plain.decision_function(TEST / 16), exact + plain.prior_, atol=1e-8)
    assert abs(spiky.spikes(TEST / 16)).max() < 1e-9 < abs(spiky.spikes(X / 16)).mean()


@pytest.mark.parametrize("share", [0, 0.37])
def test_its_confidence_is_its_accuracy_on_labels_like_the_training_ones(rng, share):
    y, new = (data.corrupt_labels(rng, labels, share, 10) for labels in (Y, TRUTH))
    model = KernelClassifier().fit(X, y)
    assert_allclose(model.predict_proba(TEST).max(1).mean(), model.score(TEST, new), atol=0.05)


def trained_accuracy(model, x):
    """That of the network and its head, before the estimator writes in what they left over."""
    return np.mean(model.history_(model._standard_x(x)).argmax(1) == NOISY)


@pytest.mark.slow
def test_the_spike_heads_defaults_beat_a_linear_model_and_rank_the_wrong_labels(optimised):
    model = SpikyNetworkClassifier().fit(X, NOISY)
    linear = LogisticRegression(max_iter=500).fit(X / 16, NOISY)
    assert trained_accuracy(model, X) > 0.95
    assert model.score(TEST, TRUTH) > linear.score(TEST / 16, TRUTH)
    assert roc_auc_score(NOISY != Y, model.label_scores_) > 0.98
    assert model.path_.rho[0] < model.rho_ < model.path_.rho[-1]
    assert_allclose(model.predict_proba(TEST).max(1).mean(), 0.63, atol=0.1)


@pytest.mark.slow
def test_copies_share_a_spike_and_a_side_of_the_split(rng, optimised):
    example = np.arange(150).repeat(4)
    copies, wrong = X[example] + rng.normal(0, 2, (600, 64)), (NOISY != Y)[example]
    model = SpikyNetworkClassifier().fit(copies, NOISY[example], groups=example)
    flagged = model.signal(copies).argmax(1) != NOISY[example]
    assert flagged[wrong].mean() > 0.6
    assert roc_auc_score(wrong, model.label_scores_) > 0.9
    assert model.history_.params["params"]["head"].any(1).sum() == 150


@pytest.mark.parametrize(
    "options", [{"loss": "cross_entropy"}, {"optimiser": "adam"}, {"optimiser": optax.lion(1e-3)}]
)
@pytest.mark.slow
def test_other_losses_and_optimisers_overfit_benignly_too(options, optimised):
    model = SpikyNetworkClassifier(networks.StandardMLP(10, 64), epochs=60, **options)
    model.fit(X / 16, NOISY)
    assert trained_accuracy(model, X / 16) > 0.9
    assert roc_auc_score(NOISY != Y, model.label_scores_) > 0.85


def test_the_search_says_when_the_epochs_end_it(monkeypatch):
    monkeypatch.setattr("repro.estimators._head._STEP", 9)
    x = np.linspace(-1, 1, 50)[:, None]
    with pytest.warns(ConvergenceWarning, match="Raise epochs"):
        SpikyNetworkRegressor(nn.Dense(1), epochs=8, batch_size=10).fit(x, x[:, 0])


@pytest.mark.slow
def test_cleanlab_takes_the_classifier(optimised):
    from cleanlab.classification import CleanLearning

    model = SpikyNetworkClassifier(rho=30.0, epochs=20)
    cleaned = CleanLearning(model, cv_n_folds=2, find_label_issues_kwargs={"n_jobs": 1})
    found = cleaned.fit(X, NOISY).label_issues_df.is_label_issue
    assert (NOISY != Y)[found].mean() > 0.8


def test_an_augmented_example_finds_its_spike_by_its_index():
    x = np.array([[0.0], [5.0], [2.0], [5.0]], np.float32)
    for groups, heights in (None, [0, 1, 2, 1]), (["a", "b", "a", "b"], [0, 1, 0, 1]):
        spiked = networks.Spiked(nn.Dense(1), 1.0, points=x, groups=groups)
        variables = spiked.init(jax.random.key(0), x)
        head = variables["params"]["head"]
        variables["params"]["head"] = 1.0 + np.arange(len(head), dtype=np.float32)[:, None]
        by_value = spiked.apply(variables, x, parts=True)[1]
        assert_array_equal(spiked.apply(variables, x + 0.1, True, np.arange(4))[1], by_value)
        assert_array_equal(by_value == by_value.T, np.equal.outer(heights, heights))
        assert not spiked.apply(variables, x + 0.1, parts=True)[1].any()
        assert np.isnan(spiked.apply(variables, x[:1], index=np.array([4]))).all()


def test_a_module_that_augments_its_input_keeps_its_spikes():
    class Jittered(nn.Module):
        @nn.compact
        def __call__(self, x, train=False):
            return nn.Dense(1)(
                x + train * 0.1 * jax.random.normal(self.make_rng("dropout"), x.shape)
            )

    x, y = np.array([[0.0], [1], [2]]), np.array([0, 3.0, 0])
    history = networks.train_sgd(networks.Spiked(Jittered(), 10.0, points=x), x, y, [200], 0.05)
    assert_allclose(history(x)[:, 0], y, atol=0.1)


class Ending(nn.Module):
    """A hidden layer, and then a last one that `after` follows."""

    after: Callable

    @nn.compact
    def __call__(self, x):
        return self.after(nn.Dense(10, name="A_last")(3 * nn.relu(nn.Dense(10)(x))))


def barely_trained(network, x):
    model = SpikyNetworkClassifier(network, 1.0, epochs=1, learning_rate=1e-9, normalize_x=False)
    return model.fit(x, Y[:100])


@pytest.mark.parametrize(("after", "is_zeroed"), [(jnp.negative, True), (nn.relu, False)])
def test_a_users_network_starts_at_0_if_it_can_learn_from_there(after, is_zeroed):
    model = barely_trained(Ending(after), X[:100] / 16)
    assert (abs(model.signal(X[:100] / 16)).max() < 1e-5) == is_zeroed
    assert model.history_.params["params"]["network"]["Dense_0"]["kernel"].std() > 0.1


def test_a_pretrained_last_layer_is_kept():
    known = np.linalg.lstsq(X / 16, np.eye(10)[Y] - 0.1)[0]
    model = barely_trained(nn.Dense(10, kernel_init=lambda *_: jnp.asarray(known)), X[:100] / 16)
    assert_allclose(model.signal(TEST / 16), TEST / 16 @ known, atol=1e-4)
